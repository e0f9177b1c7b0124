"""The base class of sections that consist of plots, with the shared plot style, axes, legends and file export."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from emergent import ReportSection, Run, atomic
from emergent_builtins.report import render_template
from emergent_builtins.report.file_names import make_file_stems
from emergent_builtins.report.fonts import apply_fallback_fonts, estimate_width, wrap_text

COLOURS = ["#2459c9", "#e07b1a", "#2a9d74", "#b04bb5", "#8a93a6", "#c9a400", "#c62f2f"]
GREY, GRID_COLOUR = "#636c7e", "#e2e5ec"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", "-."]) * cycler(color=COLOURS),
    "axes.titlesize": 11,
    "font.size": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,  # TrueType. Publishers reject the default, Type 3.
    "svg.hashsalt": "emergent",
    "text.parse_math": False,  # Labels come from users' data, and may contain dollar signs.
}
AXIS_LABELS = {
    "position_information": "mutual information (bits)",
    "substitution": "fraction of correct rounds still correct",
    "confusion": "fraction of spoken phones",
    "confusions": "fraction of answers",
    "errors": "fraction of answers",
    "given_errors": "fraction of answers",
    "pair_accuracy": "accuracy",
    "symbol_use": "fraction of sent symbols",
    "ami_by_attribute": "adjusted mutual information",
    "entropy": "entropy (bits)",
    "symbol_entropy": "symbol entropy (bits)",
    "mutual_information": "mutual information (bits)",
    "mean_length": "mean length (symbols)",
}


class Figures(ReportSection):
    """A report section that consists of matplotlib figures.

    A subclass implements `figures`. Each figure is drawn once, for both the page and the export.
    """

    footnote = ""
    """The text below the figures."""
    drawn: dict[str, Figure]
    """The figures of the last call to `html`, by name."""

    def figures(self, run: Any) -> Iterator[tuple[str, Figure]]:
        """Yield a name and a figure for each plot. The name is the image's alt text and the exported file's stem.

        Args:
            run: A `Run`, `Sweep` or `Analysis`, according to the section's ``about``.
        """
        raise NotImplementedError

    def html(self, run: Any) -> str:
        """Return the figures as inline SVG images, or "" if there are none."""
        return self.render_figures(self.figures(run))

    def render_figures(self, figures: Iterable[tuple[str, Figure]]) -> str:
        """Consume ``figures`` in the report's style, store them in `drawn`, and return their HTML."""
        images = []
        with _use_report_style():
            self.drawn = dict(figures)
            for name, figure in self.drawn.items():
                apply_fallback_fonts(figure)
                images.append((name, figure.get_figwidth(), base64.b64encode(encode_figure(figure, "svg")).decode()))
        return render_template("figures.html", images=images, footnote=self.footnote) if images else ""

    def export(self, run: Any, folder: Path, format: str) -> None:
        """Save the figures in `drawn` to the directory ``folder``, if ``format`` is "pdf" or "svg"."""
        save_figures(self.drawn.items(), folder, format)


def _use_report_style() -> AbstractContextManager[None]:
    """Replace the caller's matplotlib settings with `STYLE` until the context exits."""
    return mpl.style.context(["default", STYLE])


def encode_figure(figure: Figure, format: str) -> bytes:
    """Return ``figure`` as the contents of a "pdf" or "svg" file. It has no timestamp, so it is reproducible."""
    buffer = io.BytesIO()
    metadata = {"Date" if format == "svg" else "CreationDate": None}
    figure.savefig(buffer, format=format, metadata=metadata)
    return buffer.getvalue()


def save_figures(figures: Iterable[tuple[str, Figure]], directory: Path, format: str) -> None:
    """Save each figure as ``directory/NAME.format``. Formats other than "pdf" and "svg" are ignored.

    If a file name collides with an earlier one, the figure's 1-based position is appended to it.
    """
    if format not in ("pdf", "svg"):
        return
    with _use_report_style():
        named_figures = list(figures)
        for stem, (_, figure) in zip(make_file_stems(name for name, _ in named_figures), named_figures):
            apply_fallback_fonts(figure)
            with atomic(directory / f"{stem}.{format}", "wb") as file:
                file.write(encode_figure(figure, format))


def get_axis_label(metric: str) -> str:
    """Return the axis label for the values of ``metric``, with their unit."""
    return AXIS_LABELS.get(metric, metric.replace("_", " "))


def get_seed(run: Run) -> int:
    """Return the seed of ``run``, which each figure states in its caption."""
    return run.info["experiment"].get("seed", 0)


def create_line_plot(title: str, x_label: str, y_label: str, caption: str) -> tuple[Figure, Axes]:
    """Return a figure and its empty, labelled axes.

    ``caption`` should define the lines and intervals, so that an exported file is self-contained.
    """
    figure = Figure(figsize=(5.3, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.set(title=wrap_text(title, 52), xlabel=wrap_text(x_label, 55), ylabel=wrap_text(y_label, 34))
    axes.grid(axis="y", color=GRID_COLOUR)
    add_caption(figure, caption)
    return figure, axes


def add_caption(figure: Figure, caption: str) -> None:
    """Write ``caption`` at the bottom of ``figure``, wrapped to its width."""
    figure.supxlabel(wrap_text(caption, int(15 * figure.get_figwidth())), fontsize=8, color=GREY)


def add_legend(axes: Axes, outside: bool = False) -> None:
    """Add a legend. If it is large, or ``outside`` is true, put it to the right of ``axes`` and widen the figure."""
    handles, labels = axes.get_legend_handles_labels()
    labels = [wrap_text(label) for label in labels]
    label_width = estimate_width(labels)
    if outside or len(labels) > 4 or label_width > 1.5:
        figure = axes.get_figure()
        assert isinstance(figure, Figure)
        line_count = sum(len(label.splitlines()) for label in labels)
        figure.set_size_inches(figure.get_figwidth() + 0.5 + 1.1 * label_width, max(3.4, 1 + 0.21 * line_count))
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    elif labels:
        axes.legend(handles, labels)
