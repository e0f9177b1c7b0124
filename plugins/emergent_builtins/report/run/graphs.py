"""The section for graph games: drawings of the graphs that share each message."""

from collections import defaultdict
from pathlib import Path

from emergent import ReportSection, Run, UserError
from emergent_builtins.report import format_error, render_template
from emergent_builtins.report.figures import get_seed, save_figures
from emergent_builtins.report.run.graph_figure import draw_graph_figures
from emergent_builtins.report.run.graph_layout import GraphGroup, compute_graph_layout
from emergent_builtins.report.run.lexicon_entries import Lexicon

MAX_MESSAGES, MAX_GRAPHS_PER_MESSAGE = 64, 16


class GraphsSection(ReportSection):
    """The graphs of the lexicon, grouped by message, with the largest groups first."""

    title = "Graphs by message"
    position = 30

    def html(self, run: Run) -> str:
        """Return the graphs as inline SVG, or "" if the run's game has no graphs."""
        self.groups: list[GraphGroup] = []
        try:
            game = run.game
        except UserError as error:
            has_graphs = "graphs" in run.info["provenance"]
            return render_template("graphs.html", load_error=format_error(error)) if has_graphs else ""
        if not hasattr(game, "get_node_labels"):
            return ""
        lexicon, meanings_by_word = Lexicon.from_run(run), defaultdict(list)
        for word, meaning in zip(lexicon.words, lexicon.meanings):
            meanings_by_word[word].append(meaning)
        for word, meanings in sorted(meanings_by_word.items(), key=lambda item: -len(item[1]))[:MAX_MESSAGES]:
            layouts = [compute_graph_layout(game, meaning) for meaning in meanings[:MAX_GRAPHS_PER_MESSAGE]]
            self.groups.append(GraphGroup(word, len(meanings), layouts))
        return render_template("graphs.html", groups=self.groups, message_count=len(meanings_by_word))

    def export(self, run: Run, folder: Path, format: str) -> None:
        """Save the graphs of the last call to `html` as one figure, if ``format`` is "pdf" or "svg"."""
        save_figures(draw_graph_figures(self.groups, f"Seed {get_seed(run)}."), folder, format)
