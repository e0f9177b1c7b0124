"""Opens reports in a real browser, and reads their tables and figures."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from playwright.sync_api import sync_playwright

import emergent
from emergent.runs.directory import OutputDirectory

RECORD_AUDIO_SCRIPT = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function () {
  played.push([...this.buffer.getChannelData(0)]);
  start.call(this);
};
"""


@contextmanager
def launch_chromium():
    """Yield a function that opens an HTML file offline. A JavaScript error on any page fails the test."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "these tests need Chromium on the PATH"
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)

        def open_page(path, **context_options):
            page = browser.new_context(offline=True, **context_options).new_page()
            page.add_init_script(RECORD_AUDIO_SCRIPT)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
            page.goto(path.resolve().as_uri())
            return page

        yield open_page
        browser.close()
    assert not errors


def compute_peak_correlation(played, reference):
    """Return the maximum normalized cross-correlation. ``played`` is padded with silence."""
    return np.correlate(played, reference).max() / np.linalg.norm(played) / np.linalg.norm(reference)


def iter_table_rows(html):
    """Yield each table of ``html`` as a list of rows of cell texts."""
    for fragment in html.split("<table>")[1:]:
        table = ElementTree.fromstring(f"<table>{fragment.partition('</table>')[0]}</table>")
        yield [["".join(cell.itertext()) for cell in row] for row in table]


def parse_tables(html):
    """Return the first table of each title, as ``{title: {row: {column: text}}}``."""
    tables = {}
    for (title, *columns), *rows in iter_table_rows(html):
        tables.setdefault(title, {name: dict(zip(columns, cells)) for name, *cells in rows})
    return tables


def write_sweep_directory(settings, file=None, seeds=2, show=("accuracy",)):
    """Write the sweep directory ``out`` from (labels, experiment) pairs in this process, and open it."""
    cells = []
    for labels, experiment in settings:
        for seed in range(seeds):
            name = f"{''.join(filter(str.isalnum, ''.join(labels.values())))}{seed}"
            emergent.run(*filter(None, [file, experiment]), seed=seed, out=f"out/cells/{name}")
            cells.append({"name": name, "labels": labels, "seed": seed})
    info = {"name": "study", "provenance": {}, "description": "", "show": list(show), "report": {}, "cells": cells}
    OutputDirectory(Path("out")).write_info(info, "sweep.json")
    return emergent.Sweep("out")


def render_section(name, subject, **settings):
    return emergent.create("section", {"type": name, **settings}).html(subject)


def draw_figures(name, subject, **settings):
    """Render a section, and return its Matplotlib figures."""
    section = emergent.create("section", {"type": name, **settings})
    section.html(subject)
    return section.drawn


def get_line_points(figure):
    """Return ``{label: {x: y}}`` for the labelled lines of the first axes."""
    labelled_lines = (line for line in figure.axes[0].lines if not line.get_label().startswith("_"))
    return {line.get_label(): dict(zip(line.get_xdata(), line.get_ydata())) for line in labelled_lines}
