"""Defines the example games of docs/games.md, by executing its code blocks."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "games.md").read_text()
BLOCKS = re.findall(r'^```python title="my_games.py"\n(.*?)^```', PAGE, re.MULTILINE | re.DOTALL)
EXPERIMENTS = dict(re.findall(r'^```toml title="(.*?)\.toml"\n(.*?)^```', PAGE, re.MULTILINE | re.DOTALL))

exec("\n".join(BLOCKS), globals())
