"""Cache entries, data checksums and fingerprints."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import emergent


def create_entry():
    return emergent.cached("test", Path.cwd(), lambda file: file.write(b"whole"))


@pytest.mark.parametrize("content", [b"who", bytes(5)])
def test_cached_recreates_corrupt_entry(content):
    create_entry().write_bytes(content)
    assert create_entry().read_bytes() == b"whole"


@pytest.mark.parametrize("metadata", ["", '{"size_and_mtime": [5', "{}", "[]", "null"])
def test_cached_recreates_corrupt_metadata(metadata):
    metadata_path = Path(f"{create_entry()}.json")
    metadata_path.write_text(metadata)
    assert create_entry().read_bytes() == b"whole"
    assert "crc" in metadata_path.read_text()


def test_cache_key_includes_writer_code_but_not_captured_values():
    def read_entry(content):
        namespace, calls = {"__name__": "notebook"}, []
        exec(f"def make_writer(calls): return lambda file: calls.append(file.write({content}))", namespace)
        paths = [emergent.cached("test", Path.cwd(), namespace["make_writer"](calls)) for _ in range(2)]
        assert len(calls) == 1
        return paths[1].read_bytes()

    assert (read_entry(b"old"), read_entry(b"new")) == (b"old", b"new")


def test_content_checksum_ignores_hidden_files_and_directories(tmp_path):
    corpus = tmp_path / ".hidden_parent" / "corpus"
    (corpus / "clips" / ".git").mkdir(parents=True)
    (corpus / "clips" / "a.txt").write_text("a")
    original = emergent.content_checksum(corpus)
    (corpus / "clips" / ".git" / "HEAD").write_text("main")
    (corpus / ".DS_Store").write_text("index")
    assert emergent.content_checksum(corpus) == original
    (corpus / "clips" / "a.txt").write_text("b")
    assert emergent.content_checksum(corpus) != original


def make_distinct_values():
    zeros, one_hot = np.zeros(2000, np.int32), np.eye(1, 2000, 1000, np.int32)[0]
    values = [zeros.view(np.float32), zeros.reshape(2, -1), torch.zeros(2000), torch.zeros(2000, dtype=torch.bfloat16)]
    for array in (zeros, one_hot):
        frame = pd.DataFrame({"value": array})
        values += [
            array,
            array.astype(object),
            array.astype("T"),
            torch.tensor(array),
            torch.tensor(array).to_sparse()[None],
        ]
        values += [
            frame,
            frame.astype(str),
            frame.astype("category"),
            frame.add_prefix("x"),
            frame.set_index(frame.index + 1),
        ]
        values += [frame["value"], np.ma.masked_array(zeros, array), {tuple(array.tolist()), "a"}]
    return [*values, torch.tensor(1), torch.tensor(1.0), 1, 1.0, "1", np.float32(1)]


def test_fingerprints_are_equal_only_for_equal_values():
    fingerprints = [emergent.fingerprint(value) for value in make_distinct_values()]
    assert len(set(fingerprints)) == len(fingerprints)
    assert fingerprints == [emergent.fingerprint(value) for value in make_distinct_values()]
