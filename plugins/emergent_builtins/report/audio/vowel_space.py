"""The sections that plot the formants and the pitch of an articulatory speaker, whose output is control tracks."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure

from emergent import Run, Sweep, UserError
from emergent_builtins.channels.synthesis import control_tracks
from emergent_builtins.metrics.phonetics.dispersion import get_common_vowel_system
from emergent_builtins.report.audio.pitch_chart import draw_pitch_contours
from emergent_builtins.report.audio.vowel_chart import describe_vowel_chart, draw_vowel_chart, load_human_vowels
from emergent_builtins.report.figures import COLOURS, Figures, add_caption, get_seed
from emergent_builtins.report.fonts import wrap_text
from emergent_builtins.report.selection import format_cell_title

MAX_MEANINGS, MAX_CHARTS, MAX_SEEDS = 500, 12, 20
CHARTS_PER_ROW = 3
PITCH_INDEX = list(control_tracks.RANGES).index("pitch")
MIN_RANGE_HZ = 0.01
"""A track whose range over all words is no larger than this counts as pinned."""


def compute_word_tracks(run: Run) -> tuple[np.ndarray, np.ndarray] | None:
    """Run the speaker on the training meanings, or on a sample of `MAX_MEANINGS` of them.

    Returns:
        The meanings, of shape (words, attributes), and their tracks in physical units, of shape (words, knots, tracks).
        None if the speaker cannot be loaded or does not output tracks.
    """
    try:
        agent, game = run.agent("speaker"), run.game
    except UserError:
        return None
    if not agent.speaker or agent.speaker.output.kind != "tracks":
        return None
    meanings = game.splits["train"]
    if meanings is None:
        meanings = game.sample("train", MAX_MEANINGS)
    elif len(meanings) > MAX_MEANINGS:
        meanings = meanings[np.random.default_rng(0).choice(len(meanings), MAX_MEANINGS, replace=False).tolist()]
    with torch.no_grad():
        tracks = control_tracks.to_physical(agent.say(agent.view(meanings)).data)
    return meanings.cpu().numpy(), tracks.cpu().numpy()


def _get_reference_vowels(run: Run, formants: np.ndarray) -> Mapping[str, Sequence[float]]:
    """Return the targets of the dispersion metric for words of one vowel, and otherwise the default vowels."""
    word_count, knot_count, _ = formants.shape
    if knot_count != 1:
        return control_tracks.VOWELS
    targets = (run.info["experiment"].get("metrics", {}).get("dispersion") or {}).get("targets")
    return targets or get_common_vowel_system(word_count) or control_tracks.VOWELS


class VowelSpaceSection(Figures):
    """The vowel chart and the pitch contours of an articulatory speaker."""

    position = 30

    def figures(self, run: Run) -> Iterator[tuple[str, Figure]]:
        """Yield each of the two figures unless its tracks are pinned, and set the section's title to match."""
        word_tracks = compute_word_tracks(run)
        if word_tracks is None:
            return
        meanings, tracks = word_tracks
        is_varying = np.ptp(tracks, axis=(0, 1)) > MIN_RANGE_HZ
        figures = {}
        if is_varying[control_tracks.F1_F2].any():
            figures["vowel space"] = _draw_vowel_space(run, tracks[..., control_tracks.F1_F2])
        if is_varying[PITCH_INDEX]:
            figures["pitch"] = draw_pitch_contours(run, meanings, tracks[..., PITCH_INDEX])
        self.title = " and ".join(figures).capitalize()
        yield from figures.items()


def _draw_vowel_space(run: Run, formants: np.ndarray) -> Figure:
    """Draw ``formants``, F1 and F2 in Hz of shape (words, knots, 2), with one colour per knot."""
    word_count, knot_count, _ = formants.shape
    human_tokens = load_human_vowels(run)
    figure = Figure(figsize=(6, 4.4), layout="constrained")
    axes = figure.subplots()
    draw_vowel_chart(axes, _get_reference_vowels(run, formants), human_tokens)
    size, alpha = (9, 0.5) if word_count > 30 else (70, 0.8)
    colours = colormaps["viridis"](np.linspace(0.1, 0.8, knot_count))  # Yellow is reserved for human vowels.
    for knot_number, (points, colour) in enumerate(zip(formants.swapaxes(0, 1), colours), 1):
        axes.scatter(points[:, 1], points[:, 0], s=size, color=colour, alpha=alpha, lw=0, label=f"knot {knot_number}")
    figure.legend(loc="outside right upper")
    add_caption(figure, f"{word_count} training meanings, seed {get_seed(run)}. {describe_vowel_chart(human_tokens)}")
    return figure


class VowelSystemsSection(Figures):
    """The vowel systems of a sweep that measures the dispersion of words of one vowel."""

    title = "Vowel systems"
    about = "sweep"
    position = 30

    def figures(self, run: Sweep) -> Iterator[tuple[str, Figure]]:
        """Yield one figure, which has a chart for each setting with the vowel systems of its seeds."""
        if not (run.results.metric == "dispersion").any():
            return
        charts = {}
        for title, runs in list(_group_runs_by_setting(run).items())[:MAX_CHARTS]:
            word_tracks = filter(None, map(compute_word_tracks, runs))
            systems = [tracks[..., control_tracks.F1_F2] for _, tracks in word_tracks if tracks.shape[1] == 1]
            if systems:
                charts[title] = (runs[0], systems)
        if not charts:
            return
        row_count, column_count = math.ceil(len(charts) / CHARTS_PER_ROW), min(len(charts), CHARTS_PER_ROW)
        figure = Figure(figsize=(0.8 + 3.3 * column_count, 0.4 + 2.9 * row_count), layout="constrained")
        for position, (title, (first_run, systems)) in enumerate(charts.items(), 1):
            axes = figure.add_subplot(row_count, column_count, position)
            human_tokens = load_human_vowels(first_run)
            draw_vowel_chart(axes, _get_reference_vowels(first_run, systems[0]), human_tokens)
            axes.set_title(wrap_text(title, 36), size=10)
            for formants in systems:
                f1, f2 = _sort_by_angle(formants[:, 0]).T
                axes.fill(f2, f1, fill=False, color=COLOURS[0], alpha=0.2, linewidth=0.7, ls="-")
                axes.scatter(f2, f1, s=22, color=COLOURS[0], alpha=0.6, linewidths=0, zorder=3)
        seed_count = max(len(systems) for _, systems in charts.values())
        caption = f"Blue: the agents' vowels, with one polygon per seed (up to {seed_count} per chart)."
        add_caption(figure, f"{caption} {describe_vowel_chart(human_tokens)}")
        yield "vowel systems", figure


def _group_runs_by_setting(sweep: Sweep) -> dict[str, list[Run]]:
    """Return at most `MAX_SEEDS` finished runs of each setting, by its title."""
    groups: dict[str, list[Run]] = {}
    for cell in sweep.info["cells"]:
        runs = groups.setdefault(format_cell_title(cell["labels"]) or sweep.info["name"], [])
        if cell["name"] not in sweep.failed and len(runs) < MAX_SEEDS:
            runs.append(sweep.cell(cell["name"]))
    return groups


def _sort_by_angle(formants: np.ndarray) -> np.ndarray:
    """Sort vowels of shape (vowels, 2) by their angle around the centroid in Bark, so that they form a polygon."""
    formants_bark = control_tracks.to_bark(formants)
    offsets = formants_bark - formants_bark.mean(0)
    return formants[np.arctan2(offsets[:, 0], offsets[:, 1]).argsort()]
