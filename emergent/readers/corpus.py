"""The plugin interface for downloadable corpora."""

from pathlib import Path
from typing import Any, ClassVar

from emergent.base.plugin import Plugin, create


class Corpus(Plugin):
    """A corpus that `fetch` can download."""

    role: ClassVar[str]
    """The key of the ``[data]`` section that this corpus provides, such as ``"rooms"``."""

    def fetch(self, folder: Path) -> None:
        """Download the corpus into the directory ``folder``, unless it is already there."""
        raise NotImplementedError


def fetch(name: str, out: str | Path | None = None, **settings: Any) -> dict[str, str]:
    """Download a corpus.

    Args:
        name: The name of a corpus plugin.
        out: The output directory. The default is ``corpora/<name>``.
        **settings: The plugin's settings.

    Returns:
        The overrides that make an experiment use the corpus: ``{"data.<role>": directory}``.
    """
    corpus = create("corpus", {"type": name, **settings})
    output_directory = Path(out or Path("corpora", name)).expanduser().resolve()
    corpus.fetch(output_directory)
    return {f"data.{corpus.role}": str(output_directory)}
