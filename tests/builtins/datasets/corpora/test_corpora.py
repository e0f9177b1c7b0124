import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import py7zr
import pytest
import scipy.io
from tiny import SPOKEN, write_audio

import emergent
from emergent import (
    DataError,
    DependencyError,
)
from emergent.cli.main import main
from emergent_builtins.datasets.corpora.air import Air
from emergent_builtins.datasets.corpora.clotho import Clotho


@pytest.fixture
def mirror(tmp_path):
    Path("served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def patch_checksums(monkeypatch, corpus, *names):
    checksums = {name: "md5:" + hashlib.md5(Path("served", name).read_bytes()).hexdigest() for name in names}
    monkeypatch.setattr(corpus, "checksums", checksums)


def serve_air(*members):
    scipy.io.savemat("h.mat", {"h_air": np.eye(1, 300, 90), "air_info": {"fs": 48_000}})
    with zipfile.ZipFile("served/air_database_release_1_4.zip", "w") as archive:
        for member in members:
            archive.writestr(member, Path("h.mat").read_bytes())


def test_fetched_corpora_are_ready_to_use(mirror, monkeypatch, capsys):
    members = ("air_binaural_booth_0_0_1.mat", "air_binaural_office_0_0_1.mat", "load_air.m", "License.txt")
    serve_air(*(f"AIR_1_4/{name}" for name in members))
    patch_checksums(monkeypatch, Air, "air_database_release_1_4.zip")
    for seed, name in enumerate(Clotho.checksums):
        write_audio(Path("clip.wav"), np.random.default_rng(seed).uniform(-0.5, 0.5, 44_100), 44_100)
        with py7zr.SevenZipFile(Path("served", name), "w") as archive:
            archive.write("clip.wav", f"part/ {name}, a.b.wav")
    patch_checksums(monkeypatch, Clotho, *Clotho.checksums)
    assert main(["data", "fetch", "air", "--mirror", mirror]) == 0
    printed = capsys.readouterr()
    assert "100%" in printed.err
    overrides = [printed.out.split("--set ")[1].strip()]
    overrides += [f"{key}={path}" for key, path in emergent.fetch("clotho", mirror=mirror).items()]
    summary = emergent.check(SPOKEN, overrides)
    assert "3 recorded clips" in summary
    assert "2 measured responses" in summary
    assert {path.name for path in Path("corpora/air").rglob("AIR_1_4/*")} == set(members) - {"load_air.m"}
    Path("served/air_database_release_1_4.zip").unlink()
    assert emergent.fetch("air", mirror=mirror) == {"data.rooms": str(Path("corpora/air").resolve())}


def test_failed_fetch_extracts_nothing(mirror, monkeypatch):
    with pytest.raises(DependencyError, match="air_database"):
        emergent.fetch("air", "out/air", mirror=mirror)
    serve_air("fine.mat", "../../../escaped.mat")
    with pytest.raises(DataError, match="sha256:"):
        emergent.fetch("air", "out/air", mirror=mirror)
    patch_checksums(monkeypatch, Air, "air_database_release_1_4.zip")
    with pytest.raises(DataError, match=r"escaped\.mat"):
        emergent.fetch("air", "out/air", mirror=mirror)
    assert [path.name for path in Path().rglob("*.mat")] == ["h.mat"]
