"""The section for games in which the listener reconstructs vectors or colours."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from emergent import Run
from emergent_builtins.games import cielab
from emergent_builtins.games.colours import ColourGame
from emergent_builtins.games.vectors import VectorGame
from emergent_builtins.report.figures import Figures, add_caption, get_seed
from emergent_builtins.report.run.numeric_answers import NumericAnswers, collect_answers, try_load_game

MAX_WORDS = 24
MIN_CHROMA = 1.5
"""A colour chip with a lower chroma is achromatic."""
ACHROMATIC_POSITION = -18
"""The position of achromatic chips on the hue axis, in degrees."""


class ReconstructionsSection(Figures):
    """Plots of the objects and of the listener's reconstructions."""

    title = "Reconstructions"
    position = 15

    def figures(self, run: Run) -> Iterator[tuple[str, Figure]]:
        """Yield a colour chart and a chart of the words for colours, or a projection for other vectors."""
        game = try_load_game(run)
        answers = collect_answers(run) if isinstance(game, VectorGame) and game.reconstruction else None
        if answers is None:
            return
        targets = answers.game.features_of(answers.meanings).cpu().numpy()
        if isinstance(game, ColourGame):
            figures = {"colour chart": _draw_colour_chart(targets, answers), "colour words": _draw_word_counts(answers)}
        else:
            figures = {"reconstructions": _draw_projection(targets, answers)}
        for name, figure in figures.items():
            add_caption(figure, f"One round for each of {len(targets):,} objects, seed {get_seed(run)}.")
            yield name, figure


def _draw_colour_chart(chips: np.ndarray, answers: NumericAnswers) -> Figure:
    """Draw the CIELAB ``chips`` above their reconstructions. Both panels use each chip's true hue and lightness."""
    lightness, a, b = chips.T
    hue = np.where(np.hypot(a, b) < MIN_CHROMA, ACHROMATIC_POSITION, (np.rad2deg(np.arctan2(b, a)) + 1) % 360 - 1)
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    panels = {"Speaker's input": chips, f"Listener's reconstruction ({answers.condition})": answers.predictions}
    for axes, (title, colours) in zip(figure.subplots(2, sharex=True), panels.items()):
        axes.scatter(hue, lightness, c=cielab.to_srgb(colours), marker="s", s=190, linewidths=0)
        axes.set(title=title, ylabel="lightness, L*", xlim=(-28, 365), ylim=(5, 104))
    angles = range(0, 361, 60)
    axes.set_xticks([ACHROMATIC_POSITION, *angles], ["grey", *(f"{angle}°" for angle in angles)])
    axes.set_xlabel("hue")
    return figure


def _draw_word_counts(answers: NumericAnswers) -> Figure:
    """Draw a bar per word, filled with the listener's mean reconstruction for that word."""
    counts, round_words = Counter(answers.words), np.array(answers.words)
    words = [word for word, _ in counts.most_common(MAX_WORDS)]
    colours = cielab.to_srgb(np.array([answers.predictions[round_words == word].mean(0) for word in words]))
    figure = Figure(figsize=(11, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.bar(range(len(words)), [counts[word] for word in words], color=colours, edgecolor="#8a93a6", linewidth=0.5)
    axes.set_xticks(range(len(words)), [word or "∅" for word in words], rotation=45 if len(words) > 12 else 0)
    title = "Words" if len(words) == len(counts) else f"The {len(words)} most frequent of {len(counts)} words"
    axes.set(title=title, ylabel="chips")
    return figure


def _draw_projection(targets: np.ndarray, answers: NumericAnswers) -> Figure:
    """Project targets and predictions onto the targets' first two principal components, scaled as in the loss."""
    scale, mean = np.array(answers.game.reconstruction.answers.spread), targets.mean(0)
    scaled_targets, scaled_predictions = (targets - mean) / scale, (answers.predictions - mean) / scale
    figure = Figure(figsize=(7.5, 5.5), layout="constrained")
    axes = figure.subplots()
    colours = colormaps["tab20"](np.unique(answers.words, return_inverse=True)[1] % 20)
    if min(targets.shape) == 1:
        axes.scatter(targets[:, 0], answers.predictions[:, 0], c=colours, s=12, linewidths=0)
        axes.set(xlabel="object", ylabel="reconstruction")
    else:
        components = np.linalg.svd(scaled_targets, full_matrices=False).Vh[:2].T
        target_points, predicted_points = scaled_targets @ components, scaled_predictions @ components
        segments = np.stack([target_points, predicted_points]).transpose(2, 0, 1)
        axes.plot(*segments, color="#d5d9e2", linewidth=0.5, zorder=0)
        axes.scatter(target_points[:, 0], target_points[:, 1], c=colours, s=12, linewidths=0, label="objects")
        x, y = predicted_points.T
        axes.scatter(x, y, c="black", marker="+", s=30, linewidths=0.8, label="reconstructions")
        axes.set(xlabel="first principal component", ylabel="second principal component")
        axes.legend()
    axes.set_title(f"Objects coloured by word ({answers.condition})")
    return figure
