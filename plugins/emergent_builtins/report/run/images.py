"""The section for image games: the images that share each message, and the listener's reconstruction of it."""

import base64
import io
from collections import Counter, defaultdict
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from emergent import ReportSection, Run, UserError
from emergent_builtins.games.images.game import ImageGame
from emergent_builtins.report import render_template
from emergent_builtins.report.figures import get_seed, save_figures
from emergent_builtins.report.run.image_figure import ImageGroup, draw_image_groups
from emergent_builtins.report.run.lexicon_entries import Lexicon

MAX_GROUPS, MAX_IMAGES_PER_GROUP = 24, 10
THUMBNAIL_PIXELS = 64


class ImagesSection(ReportSection):
    """Thumbnails grouped by message and by first symbol, with the largest groups first."""

    title = "Images by message"
    position = 15

    def html(self, run: Run) -> str:
        """Return the groups of thumbnails, or "" if the run's game has no images."""
        self.message_groups: list[ImageGroup] = []
        self.prefix_groups: list[ImageGroup] = []
        if "images" not in run.info["provenance"]:
            return ""
        try:
            game = run.game
            if not isinstance(game, ImageGame):
                return ""
            agent = run.agent(_get_first_listener_name(run)) if game.config.task == "reconstruct" else None
        except UserError:  # The error's message is omitted, because it contains the user's directories.
            return render_template("images.html", is_data_missing=True)
        lexicon = Lexicon.from_run(run)
        indices_by_message, indices_by_first_symbol = defaultdict(list), defaultdict(list)
        for word, (image_index, *_) in zip(lexicon.words, lexicon.meanings):
            indices_by_message[word].append(image_index)
            indices_by_first_symbol[word.partition(" ")[0]].append(image_index)
        self.message_groups = message_groups = _make_largest_groups(game, indices_by_message)
        if agent and agent.listener and agent.listener.input.kind == "symbols":
            side = game.image_store.side
            reconstructions = torch.tensor(agent.listen([group.word for group in message_groups]))
            for group, pixels in zip(message_groups, reconstructions):
                group.reconstruction = _encode_thumbnail(pixels.view(side, side, -1).permute(2, 0, 1))
        if len(indices_by_first_symbol) < len(indices_by_message):
            self.prefix_groups = _make_largest_groups(game, indices_by_first_symbol)
        return render_template(
            "images.html",
            message_groups=message_groups,
            prefix_groups=self.prefix_groups,
            message_count=len(indices_by_message),
            image_count=len(lexicon.words),
        )

    def export(self, run: Run, folder: Path, format: str) -> None:
        """Save the groups of the last call to `html` as figures, if ``format`` is "pdf" or "svg"."""
        panels = [("images by message", self.message_groups, ""), ("images by first symbol", self.prefix_groups, " …")]
        caption = f"The largest groups. Seed {get_seed(run)}."
        figures = ((name, draw_image_groups(groups, suffix, caption)) for name, groups, suffix in panels if groups)
        save_figures(figures, folder, format)


def _get_first_listener_name(run: Run) -> str:
    sizes = run.info["experiment"].get("population", {}).get("sizes", {})
    return "listener1" if sizes.get("listener", 1) > 1 else "listener"


def _make_largest_groups(game: ImageGame, indices_by_word: dict[str, list[int]]) -> list[ImageGroup]:
    groups = []
    for word, indices in sorted(indices_by_word.items(), key=lambda item: -len(item[1]))[:MAX_GROUPS]:
        # The sample is evenly spaced, because the images may be sorted by class.
        sample_size = min(len(indices), MAX_IMAGES_PER_GROUP)
        sample = [indices[position * len(indices) // sample_size] for position in range(sample_size)]
        batch = game.image_store.get_pixels(torch.tensor(sample, device=game.device))
        names = game.attributes["image"]
        thumbnails = [(names[index], _encode_thumbnail(pixels)) for index, pixels in zip(sample, batch)]
        class_index, majority_count = Counter(game.classes[indices].tolist()).most_common(1)[0]
        majority_class = game.class_names[class_index] if len(game.class_names) > 1 else None
        groups.append(ImageGroup(word, len(indices), thumbnails, majority_class, majority_count))
    return groups


def _encode_thumbnail(pixels: Tensor) -> str:
    """Return a base64 PNG of ``pixels``, which has shape (channels, side, side) and values from 0 to 1."""
    image = Image.fromarray((255 * pixels).round().byte().permute(1, 2, 0).squeeze(2).cpu().numpy())
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
