"""The report's drawings of graphs from files."""

import csv
import json
import re

import networkx
from graph_samples import (
    write_node_link,
)
from tiny import GRAPHS

import emergent
from emergent_builtins.report.run.graphs import GraphsSection


def count_drawn_nodes(run):
    page = GraphsSection().html(run)
    return sorted(drawing.count("<circle") for drawing in re.findall(r"<svg.*?</svg>", page, re.DOTALL))


def test_report_draws_all_graphs_that_share_a_name():
    graphs = [networkx.DiGraph(networkx.path_graph(size).edges, name="path") for size in range(2, 6)]
    run = emergent.run(
        GRAPHS, {"game": {"type": "graph_files", "split": "all"}, "data.graphs": write_node_link(graphs)}
    )
    assert list(run.lexicon.graph) == ["path", "path #1", "path #2", "path #3"]
    assert count_drawn_nodes(run) == [2, 3, 4, 5]
    assert GraphsSection().html(run).count('class="arrow"') == 1 + 2 + 3 + 4
    # Format 1 allowed repeated names in the lexicon, and did not record the sizes of the output files.
    info = json.loads((run.path / "run.json").read_text())
    del info["outputs"]
    (run.path / "run.json").write_text(json.dumps(info))
    with (run.path / "lexicon.csv").open("w") as file:
        csv.writer(file).writerows([["graph", "message"]] + [["path", "0"]] * 4)
    assert count_drawn_nodes(emergent.Run(run.path)) == [2, 3, 4, 5]
