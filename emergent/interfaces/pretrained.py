"""Frozen pretrained networks, which are loaded once per process and are not saved in checkpoints."""

import hashlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import nn

from emergent.base.cache import content_checksum
from emergent.interfaces.component import Component


class FrozenNetwork:
    """A callable wrapper of a network. It is not a module, so its owner neither saves nor trains the network."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network.requires_grad_(False).eval()
        """The wrapped module, in evaluation mode."""
        checksum = hashlib.sha256()
        for tensor in network.state_dict().values():
            checksum.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
        self.checksum = checksum.hexdigest()[:12]
        """A hash of the network's parameters and buffers."""
        self.data_names: set[str] = set()
        """The names in ``[data]`` that its owner had requested by the time it was loaded."""
        self.file_checksums: list[str] = []
        """The checksums of the files that it may have been loaded from."""

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Call the network."""
        return self.network(*inputs, **options)


_networks: WeakValueDictionary[Hashable, FrozenNetwork] = WeakValueDictionary()
_latest_networks: dict[str, FrozenNetwork] = {}
"""Keeps the latest network of each name alive for the next run. Any other is freed with its last owner."""


def pretrained(owner: Component, name: str, load: Callable[[], nn.Module], source: str | None = None) -> FrozenNetwork:
    """Load a frozen network once per process, and record the checksum of its parameters in the owner's provenance.

    Owners share the network if they have the same code, settings, input, device and data files.

    Args:
        owner: The component that uses the network, usually ``self`` in `Plugin.build`.
        name: The network's name in the provenance.
        load: Returns the network. It runs with a fixed seed.
        source: A model hub name or a path. If it is given, ``load`` must depend on nothing else, and owners share the
            network regardless of their settings and input.

    Returns:
        A callable that forwards its arguments to the network, which is its ``network`` attribute.
    """
    setup = owner.setup
    code_key = owner._source_hash or type(owner)
    key: Any = (name, code_key, source or repr((owner.config, setup.input, setup.width)), setup.device)
    network = _networks.get(key)
    if network is None or network.file_checksums != _compute_file_checksums(owner, network.data_names, source):
        with torch.random.fork_rng(devices=[]):  # The owner's initialization must not depend on a cache hit.
            torch.default_generator.manual_seed(0)
            network = _networks[key] = FrozenNetwork(load().to(owner.device))
        network.data_names = set() if source else set(setup.asked)
        network.file_checksums = _compute_file_checksums(owner, network.data_names, source)
    _latest_networks[name] = network
    setup.asked.update(network.data_names)
    owner.provenance[f"the weights of {name}"] = f"checksum {network.checksum}"
    return network


def _compute_file_checksums(owner: Component, data_names: set[str], source: str | None) -> list[str]:
    """Return the checksum of ``source``, or else those of the requested data and of the files named in settings."""
    if source:
        paths = [source]
    else:
        paths = [owner.setup.paths.get(name, "") for name in sorted(data_names)]
        paths += [value for value in owner.settings.values() if isinstance(value, str) and Path(value).is_file()]
    return [content_checksum(Path(path).absolute()) if path and Path(path).exists() else "" for path in paths]
