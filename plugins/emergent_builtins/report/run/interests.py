"""The section for the conflict game: the listener's answers relative to the targets of both agents."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from emergent import Run
from emergent_builtins.games.conflict import FULL_CIRCLE, ConflictGame
from emergent_builtins.report.figures import Figures, add_caption, get_seed
from emergent_builtins.report.run.numeric_answers import collect_answers, try_load_game


class InterestsSection(Figures):
    """A scatter plot of the listener's answer against the speaker's target angle."""

    title = "Targets and answers"
    position = 15

    def figures(self, run: Run) -> Iterator[tuple[str, Figure]]:
        """Yield the plot, if the run's game is the conflict game."""
        answers = collect_answers(run) if isinstance(try_load_game(run), ConflictGame) else None
        if answers is None:
            return
        angles = answers.meanings[:, 0].cpu().numpy()
        figure = Figure(figsize=(7.5, 5), layout="constrained")
        axes = figure.subplots()
        axes.scatter(angles, angles, s=2, label="speaker's target")
        axes.scatter(angles, (angles + answers.game.config.bias) % FULL_CIRCLE, s=2, label="listener's target")
        axes.scatter(angles, answers.predictions[:, 0] % FULL_CIRCLE, s=9, c="black", label="listener's answer")
        ticks = range(0, FULL_CIRCLE + 1, 90)
        axes.set(xlabel="speaker's target (°)", ylabel="angle (°)", xticks=ticks, yticks=ticks)
        axes.set_title(f"Each horizontal segment is one word ({answers.condition})")
        figure.legend(loc="outside right upper", markerscale=3)
        add_caption(figure, f"One round per target, seed {get_seed(run)}.")
        yield "targets and answers", figure
