"""Tests of format detection for files that cannot be read as text."""

import gzip
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from emergent import DataError, describe_file, read_table


def write_workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")


def write_truncated_archive(file):
    torch.save(torch.zeros(1000), file)
    file.truncate(500)


@pytest.mark.parametrize(
    ("write", "expected_format"),
    [
        (lambda file: np.save(file, np.eye(2)), "NumPy array"),
        (lambda file: np.savez(file, a=np.eye(2)), "NumPy archive"),
        (lambda file: torch.save({"a": 1}, file), "PyTorch file;"),
        (lambda file: pickle.dump([1, 2], file), "pickle"),
        (lambda file: file.write(gzip.compress(b"a,b")), "compressed"),
        (lambda file: file.write(np.random.default_rng(0).bytes(999)), "binary"),
        (lambda file: file.write("a,b\n1,2".encode("utf-16")), "not UTF-8"),
        (lambda file: file.write(("a,b\n" * 2000 + "é,1").encode("cp1252")), "not UTF-8"),
        (lambda file: file.write(b"version https://git-lfs.github.com/spec/v1\nsize 9\n"), "Git LFS"),
        (write_workbook, "Excel workbook"),
        (write_truncated_archive, "truncated"),
    ],
)
def test_describe_file_detects_format_from_content(write, expected_format):
    path = Path("file.csv")
    with path.open("wb") as file:
        write(file)
    assert expected_format in describe_file(path)
    with pytest.raises(DataError) as raised:
        read_table(path)
    assert str(raised.value) == f"file.csv: {describe_file(path)}"
