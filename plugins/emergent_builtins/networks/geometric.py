"""The names from torch-geometric that the graph plugins use. Import this module before torch-geometric itself.

On import, torch-geometric passes two dataclasses to ``torch.jit.script``, which torch 2.16 has removed. They also work
unscripted, so the function is patched with the identity for the duration of the import.
"""

import sys
from importlib import metadata
from unittest.mock import patch

if sys.version_info >= (3, 15) and metadata.version("torch-geometric").startswith("2.8."):
    raise ImportError("torch-geometric 2.8 does not run on Python 3.15. Use Python 3.14 for graphs.")

with patch("torch.jit.script", lambda unscripted: unscripted, create=True):
    from torch_geometric.data import Data
    from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.separate import separate
    from torch_geometric.data.storage import GlobalStorage
    from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import scatter

__all__ = [
    "Data",
    "DataEdgeAttr",
    "DataTensorAttr",
    "GATConv",
    "GCNConv",
    "GINConv",
    "GlobalStorage",
    "SAGEConv",
    "gcn_norm",
    "scatter",
    "separate",
]
