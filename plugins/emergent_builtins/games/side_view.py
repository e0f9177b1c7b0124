"""A naming game with side information: the listener observes some of the attributes (Kharitonov et al., 2020).

The speaker observes all attributes, and is not told which of them the listener has.
"""

import math

from pydantic import Field
from torch import Tensor

from emergent import Config, ConfigError, Game, Play, ResourceLimitError, Role, Spec
from emergent_builtins.games.sampling import grid


class SideViewConfig(Config):
    """The settings of `SideViewGame`."""

    attributes: int = Field(8, ge=1, le=1000)
    """The number of attributes of a meaning."""
    values: int = Field(2, ge=2, le=10_000)
    """The number of values of each attribute."""
    seen: int = Field(4, ge=0)
    """The number of leading attributes that the listener observes."""


class SideViewGame(Game):
    """A game in which the listener names every attribute, and observes the first ``seen`` of them."""

    config: SideViewConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Enumerate the meanings. None is held out."""
        config = self.config
        if config.seen > config.attributes:
            raise ConfigError(f"must be <= attributes ({config.attributes}), got {config.seen}; reduce it", "seen")
        if config.values**config.attributes > grid.MAX_LISTED:
            raise ResourceLimitError(
                f"values ** attributes must be <= {grid.MAX_LISTED:,}, got {config.values} ** {config.attributes}; "
                "reduce one of them",
                "attributes",
            )
        value_names = [str(value) for value in range(config.values)]
        self.attributes = {f"s{index + 1}": value_names for index in range(config.attributes)}
        meanings = grid.enumerate_grid(config.attributes, config.values).to(self.device)
        self.splits = dict.fromkeys(["train", "all"], meanings)

    @property
    def roles(self) -> dict[str, Role]:
        """The default roles, with the side information as the listener's input."""
        config, default_roles = self.config, super().roles
        view_spec = Spec(kind="attributes", values=(config.values,) * config.seen) if config.seen else None
        listener = Role(sees=view_spec, hears="speaker", answers=default_roles["listener"].answers)
        return default_roles | {"listener": listener}

    def play(self, play: Play, meanings: Tensor, split: str) -> Tensor:
        """Play one round per meaning, and return the fraction of correct attributes, shape (batch,)."""
        play.say("speaker", "listener", meanings)
        view = meanings[:, : self.config.seen] if self.config.seen else None
        return play.answer("listener", target=meanings, sees=view).correct.float().mean(1)

    def facts(self, split: str, message: Spec) -> dict[str, float]:
        """Return ``chance``, and ``needed_bits``, the entropy of the attributes that the listener does not observe."""
        config = self.config
        hidden_count = config.attributes - config.seen
        return {
            "chance": (config.seen + hidden_count / config.values) / config.attributes,
            "needed_bits": hidden_count * math.log2(config.values),
        }

    def explain_facts(self) -> dict[str, str]:
        """Return the report's explanation of ``chance``."""
        return {"chance": "Chance is the score of a listener that names the visible attributes and guesses the others."}
