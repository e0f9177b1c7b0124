"""Runs the manual's examples. A block with a title is saved under that name; `console` blocks are not run.

A text block with the title Output has lines that the block before it prints.
"""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import emergent
from emergent.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
QUICK_PAGES = {"README.md", "hooks.md", "library.md", "runs.md"}
BLOCK = re.compile(
    r'^```(toml|csv|python|sh)(?: title="([^"]*)")?\n(.*?)^```(?:\n\n```text title="Output"\n(.*?)^```)?',
    re.MULTILINE | re.DOTALL,
)
EXAMPLES = [
    pytest.param(page, id=page.name, marks=[] if page.name in QUICK_PAGES else [pytest.mark.slow])
    for page in PAGES
    if BLOCK.search(page.read_text())
]


def normalize_output(text):
    """Return its lines without what depends on the host: numbers, invented words, widths and the directory."""
    text = text.replace(f"{Path.cwd()}/", "")
    text = re.sub(r"\d+(\.\d+)?|\b[a-e]\b", "0", text)
    return [" ".join(line.split()) for line in re.sub("─+", "─", text).splitlines() if line.strip() not in ("", "...")]


@pytest.mark.parametrize("page", EXAMPLES)
def test_page_examples_run(page, capsys):
    namespace, blocks = {}, BLOCK.findall(page.read_text())
    for _, title, text, _ in blocks:
        if title:
            with Path(title).open("a") as file:
                file.write(text)
    for language, title, text, expected in blocks:
        if title.endswith("sweep.toml"):
            assert emergent.check(title).startswith("a sweep of")
        elif language == "toml":
            assert emergent.check(title)
        elif language == "python" and not title:
            exec(text, namespace)
        elif language == "sh":
            for line in text.splitlines():
                failed = main(shlex.split(line, comments=True)[1:]) != 0
                assert failed == expected.startswith("error:")
        printed = normalize_output("".join(capsys.readouterr()))
        assert [line for line in normalize_output(expected) if line not in printed] == [], printed


def test_reference_documents_every_public_name():
    pages = runpy.run_path(str(ROOT / "scripts/reference.py"))["build_pages"]()
    assert sorted(re.findall(r"^::: emergent\.(\w+)", "".join(pages.values()), re.MULTILINE)) == dir(emergent)


@pytest.mark.slow
def test_site_has_no_broken_link_and_loads_nothing_from_another_host(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True)
    assert (tmp_path / "search/search_index.json").exists()
    assert 'id="emergent.Speaker.decode"' in (tmp_path / "reference/speaker/index.html").read_text()
    for page in tmp_path.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]* (src|href)="(https?:)?//', page.read_text()), page
