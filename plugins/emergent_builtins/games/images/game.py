"""Games over the images in data.images, or over generated shapes. docs/images.md describes the tasks and formats."""

import copy
from functools import partial
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from emergent import Answer, ConfigError, Observation, Play, Role, Spec
from emergent_builtins.datasets.images.source import NO_LABEL
from emergent_builtins.games.images import chance
from emergent_builtins.games.images.augmentation import AugmentationConfig, augment_images
from emergent_builtins.games.images.sampling import ClassSampler
from emergent_builtins.games.images.world import ImageWorld, ImageWorldConfig

REFERENTIAL_TASKS = ("same", "augmented", "class")
CLASS_TASKS = ("class", "concept")


class ImageGameConfig(AugmentationConfig, ImageWorldConfig):
    """The settings of `ImageGame`."""

    task: Literal["same", "augmented", "class", "concept", "reconstruct"] = "same"
    """The listener's task. same: pick the speaker's image. augmented: pick another view of it (Dessì et al., 2021).
    class: pick another image of its class. concept: classify images as examples of the speaker's concept or not
    (Mu and Goodman, 2021). reconstruct: output the image."""
    distractors: int = Field(7, ge=1, le=10_000)
    """The number of other images among which the listener picks the target."""
    distractors_from: Literal["group", "split"] = "group"
    """The source of the distractors. group uses the other rounds of a group, so that each image is encoded once.
    split samples them from the split for each round."""
    examples: int = Field(3, ge=1, le=100)
    """With task = "concept": the number of positive examples that each agent sees, and also of negative ones."""


class ImageGame(ImageWorld):
    """Referential, concept and reconstruction tasks over images."""

    config: ImageGameConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Load the images, and validate that every split is large enough for the task."""
        config = self.config
        self.load_images()
        self._record_ignored_settings()
        self.min_rounds = 0  # Rounds with images are expensive, so only the standard error sets their number.
        if config.task in REFERENTIAL_TASKS and config.distractors_from == "group":
            self.group_size = config.distractors + 1
        if config.task in CLASS_TASKS:
            self._drop_small_classes(2 if config.task == "class" else 2 * config.examples)
        if config.task == "reconstruct":
            self.variance = max(float(self.image_store.moments[1].mean()), 1e-12)
        self.samplers = {split: ClassSampler(self.get_meanings(split), self.classes) for split in self.splits}
        if config.task in CLASS_TASKS:
            self._validate_class_count()
        self._validate_image_count()
        self._noise_games: dict[int, ImageGame] = {}

    @property
    def roles(self) -> dict[str, Role]:
        """The speaker and the listener, with the inputs and the kind of answer that ``task`` requires."""
        image_spec, task = self.image_store.spec, self.config.task
        speaker, listener = Role(image_spec), Role(image_spec, "speaker", Spec(kind="choice"))
        if task == "concept":
            speaker = Role(image_spec.model_copy(update={"kind": "examples", "labels": (image_spec.kind,)}))
            listener = Role(image_spec, "speaker", Spec(kind="members"))
        elif task == "reconstruct":
            listener = Role(hears="speaker", answers=self.image_store.pixel_spec)
        return {"speaker": speaker, "listener": listener}

    def play(self, play: Play, meanings: Tensor, split: str) -> Tensor:
        """Play one round of ``task`` per meaning, and return the scores, shape (batch,)."""
        if self.config.task == "concept":
            return self._play_concept(play, meanings, self.samplers[split])
        play.say("speaker", "listener", self._make_views(meanings))
        if self.config.task == "reconstruct":
            return self._play_reconstruction(play, meanings)
        return self._play_referential(play, meanings, self.samplers[split])

    def _play_referential(self, play: Play, meanings: Tensor, sampler: ClassSampler) -> Tensor:
        is_class_task = self.config.task == "class"
        targets = sampler.sample_same_class(self, meanings, 1)[:, 0] if is_class_task else meanings
        if self.group_size > 1 and is_class_task:
            return self._play_class_in_group(play, meanings, targets)
        if self.group_size > 1:
            answer = play.pick_in_group("listener", self._make_views(targets))
        else:
            sample_distractors = sampler.sample_other_classes if is_class_task else sampler.sample_any_class
            distractors = sample_distractors(self, meanings, self.config.distractors)
            candidates, order = self._shuffle_candidates(torch.cat([targets[:, None], distractors], 1))
            answer = play.answer("listener", target=order.argmin(1), sees=self._make_views(candidates))
        return answer.correct[:, 0].float()

    def _play_class_in_group(self, play: Play, meanings: Tensor, targets: Tensor) -> Tensor:
        """A group may contain several images of the speaker's class, and each of them is correct."""
        size, rounds = self.group_size, torch.arange(len(meanings), device=self.device)[:, None]
        candidate_rounds = rounds - rounds % size + torch.arange(size, device=self.device)
        # If another round's target is the image that this speaker sees, this round's target replaces it.
        candidate_rounds = torch.where(targets[candidate_rounds, 0] == meanings[:, :1], rounds, candidate_rounds)
        candidates = Observation(targets, self.show(targets), candidate_rounds)
        answer = play.answer("listener", target=rounds % size, sees=candidates)
        return (self.classes[answer.meanings[:, 0]] == self.classes[meanings[:, 0]]).float()

    def _play_concept(self, play: Play, meanings: Tensor, sampler: ClassSampler) -> Tensor:
        """The concept is the meaning's class. The two agents see disjoint examples."""
        count = self.config.examples
        positives = torch.cat([meanings[:, None], sampler.sample_same_class(self, meanings, 2 * count - 1)], 1)
        negatives = sampler.sample_other_classes(self, meanings, 2 * count)
        support, queries = torch.stack([positives, negatives], 1).split(count, 2)
        play.say("speaker", "listener", self.show(support.flatten(0, 2)).unflatten(0, support.shape[:3]))
        candidates, order = self._shuffle_candidates(queries.flatten(1, 2))
        return play.answer("listener", target=(order < count).long(), sees=candidates).correct.float().mean(1)

    def _play_reconstruction(self, play: Play, meanings: Tensor) -> Tensor:
        pixels = self.image_store.get_pixels(meanings[:, 0]).permute(0, 2, 3, 1).flatten(1)
        reconstruction = play.answer("listener", target=pixels, weight=1 / self.variance).choice
        error = (reconstruction - pixels).square().mean(1)
        play.log("squared_error", error)
        return self._compute_explained_variance(error)

    def _compute_explained_variance(self, squared_error: Tensor) -> Tensor:
        """Return the score, relative to the mean image's error on the training images, clipped at 0."""
        return (1 - squared_error / self.variance).clamp(min=0)

    def _make_views(self, meanings: Tensor) -> Tensor:
        """Return augmented inputs for the task ``augmented``, and otherwise ``meanings`` unchanged."""
        if self.config.task != "augmented":
            return meanings
        views = self.image_store.get_inputs(meanings[..., 0].flatten(), partial(augment_images, self, self.config))
        return views.unflatten(0, meanings.shape[:-1])

    def _shuffle_candidates(self, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Shuffle each round's candidates independently. Return them, and their original indices."""
        order = self.rand(*candidates.shape[:2]).argsort(1)
        return candidates.take_along_dim(order[..., None], 1), order

    def describe(self, answer: Answer) -> dict[str, list[Any]]:
        """Return the columns that describe each round's answer in an export. A reconstruction has none."""
        if self.config.task == "reconstruct":
            return {}
        if self.config.task == "augmented":
            return super().describe(answer)
        if self.config.task == "concept":
            assert answer.sees is not None
            names = self.attributes["image"]
            rounds = zip(answer.sees[..., 0].cpu(), answer.choice.bool().cpu())
            return {"images": [" | ".join(names[index] for index in images[mask].tolist()) for images, mask in rounds]}
        columns = zip(self.attributes.items(), answer.meanings.t().tolist())
        return {name: [values[index] for index in column] for (name, values), column in columns}

    def facts(self, split: str, message: Spec) -> dict[str, float]:
        """Return the task's chance level, with the ceiling or the mean image's error where they apply."""
        task, count = self.config.task, self.config.distractors
        if task == "reconstruct":
            facts = {"chance": self._score_mean_image(split)}
            return facts | {"mean_image_error": self.variance} if split == "train" else facts
        class_sizes = self.samplers[split].class_sizes.cpu().numpy()
        if task == "concept":
            return {"chance": chance.compute_concept_chance(class_sizes)}
        if task == "class" and self.group_size > 1:
            return {"chance": chance.compute_group_chance(class_sizes, self.group_size)}
        if task == "class":
            return {"chance": chance.compute_class_chance(class_sizes, count)}
        if message.kind != "symbols":
            return {"chance": 1 / (count + 1)}
        return super().facts(split, message)

    def explain_facts(self) -> dict[str, str]:
        """Return the report's explanation of each of `facts`."""
        if self.config.task == "reconstruct":
            return {"chance": "Chance is the score of a listener that always outputs the mean training image."}
        if self.config.task in CLASS_TASKS:
            return {"chance": "Chance is the best score without a message, from the sizes of the classes alone."}
        return super().explain_facts()

    def _score_mean_image(self, split: str) -> float:
        mean_image, total = self.image_store.moments[0], 0.0
        for indices in self.get_meanings(split)[:, 0].split(256):
            error = (self.image_store.get_pixels(indices) - mean_image).square().mean((1, 2, 3))
            total += float(self._compute_explained_variance(error).sum())
        return total / self.get_split_size(split)

    def get_noise_game(self, count: int) -> ImageGame:
        """Return a cached copy of the game, in which every split is the same ``count`` images of Gaussian noise."""
        if count not in self._noise_games:
            game = self._noise_games[count] = copy.copy(self)
            game.image_store = copy.copy(self.image_store)
            game.image_store.fill_with_noise(count)
            meanings = torch.arange(count, device=self.device)[:, None]
            game.splits = dict.fromkeys(self.splits, meanings)
            game.samplers = dict.fromkeys(self.splits, ClassSampler(meanings, torch.zeros_like(meanings[:, 0])))
        return self._noise_games[count]

    def _record_ignored_settings(self) -> None:
        config, unused_keys = self.config, []
        if config.task not in REFERENTIAL_TASKS:
            unused_keys += ["distractors", "distractors_from"]
        if config.task != "augmented":
            unused_keys += AugmentationConfig.model_fields
        if config.task != "concept":
            unused_keys.append("examples")
        if config.task not in CLASS_TASKS and not config.unseen_classes:
            unused_keys.append("classes")
        if self.image_store.channels == 1:
            self.ignored["grey"] = "the images are already greyscale"
        self.ignored |= dict.fromkeys(unused_keys, f'task is "{config.task}"')

    def _drop_small_classes(self, min_size: int) -> None:
        """Remove from each split the unlabelled images, and the classes with fewer than ``min_size`` images."""
        task = self.config.task
        if len(self.class_names) < 2:
            raise ConfigError(
                f'task "{task}" requires at least 2 classes; '
                "put each class in its own subdirectory, or add an array of labels",
                "task",
            )
        is_labelled = torch.tensor([name != NO_LABEL for name in self.class_names], device=self.device)
        hint = f'task "{task}" requires {min_size} images of a class; add images, or set split = "all"'
        dropped_counts = {}
        for split in self.splits:
            classes = self.classes[self.get_meanings(split)[:, 0]]
            mask = (classes.bincount()[classes] >= min_size) & is_labelled[classes]
            self.filter_split(split, mask, hint, "task")
            dropped_counts[split] = int((~mask).sum())
        if summary := ", ".join(f"{count} in {split}" for split, count in dropped_counts.items() if count):
            self.provenance[f"images without {min_size - 1} more of their class"] = f"left out: {summary}"

    def _validate_class_count(self) -> None:
        for split, sampler in self.samplers.items():
            if int(sampler.class_sizes.count_nonzero()) > 1:
                continue
            class_name = self.class_names[int(sampler.class_sizes.argmax())]
            problem = (
                f"task \"{self.config.task}\" requires at least 2 classes in each split, but split '{split}' has "
                f"enough images only of class '{class_name}'"
            )
            if self.config.unseen_classes:
                raise ConfigError(f"{problem}; hold out at least 2 classes, and leave at least 2", "unseen_classes")
            raise ConfigError(f'{problem}; add images, or set split = "all"', "task")

    def _validate_image_count(self) -> None:
        config = self.config
        if config.task == "reconstruct":
            return
        key, required = "distractors", config.distractors
        if config.task == "concept":
            key, required = "examples", 2 * config.examples
        excludes_class = config.task in CLASS_TASKS and self.group_size == 1
        for split, sampler in self.samplers.items():
            excluded_count = int(sampler.class_sizes.max()) if excludes_class else 1
            available = self.get_split_size(split) - excluded_count
            if available < required:
                raise ConfigError(
                    f"an image in split '{split}' has only {available} possible distractors, but {required} are "
                    f'required; reduce {key}, enlarge the split, or set split = "all". '
                    f"The data contains {self.provenance['images']}",
                    key,
                )
