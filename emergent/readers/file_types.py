"""Identifies the format of an unreadable file, for error messages. The file is never executed or extracted."""

import codecs
import zipfile
from pathlib import Path

CSV_HINT = "save the table as UTF-8 CSV"
EXTRACT_HINT = "extract it, and pass a file that it contains"
DATA_FILE_HINT = "pass a data file"
ARRAY_HINT = "use it as data.vectors or, for a language, load it and pass its arrays to emergent.analyze"
PICKLE_HINT = "loading one can run code, so load it yourself if you trust it, and save it as CSV or with numpy.save"
NON_UTF8_DESCRIPTION = "text that is not UTF-8; save it as UTF-8 (in Excel: CSV UTF-8)"

DESCRIPTION_BY_SIGNATURE: dict[tuple[bytes, ...], str] = {
    (b"\x93NUMPY",): f"a NumPy array; {ARRAY_HINT}",
    (b"\x80\x02\x8a\x0a",): "a PyTorch file from before version 1.6; load it, and save it again with torch.save",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"a Python pickle; {PICKLE_HINT}",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook; in Excel, save the sheet as CSV UTF-8",
    (b"PAR1",): f"a Parquet table; load it with pandas.read_parquet, and {CSV_HINT}",
    (b"ARROW1", b"FEA1"): f"an Arrow table; load it with pandas.read_feather, and {CSV_HINT}",
    (b"\x89HDF",): "an HDF5 file; load it with h5py, and save it as CSV or with numpy.save",
    (b"MATLAB ",): "a MATLAB file; load it with scipy.io.loadmat, and save it as CSV or with numpy.save",
    (b"SQLite format 3",): f"an SQLite database; {CSV_HINT}",
    (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd", b"Rar!"): f"compressed; {EXTRACT_HINT}",
    (b"%PDF",): f"a PDF document; {DATA_FILE_HINT}",
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF8"): f"an image; {DATA_FILE_HINT}",
    (b"RIFF", b"OggS", b"fLaC", b"ID3\x03", b"ID3\x04"): f"an audio file; {DATA_FILE_HINT}",
    (b"version https://git-lfs",): "a Git LFS pointer; fetch the file itself with git lfs pull",
    (b"<!DOCTYPE html", b"<!doctype html", b"<html"): "a web page; download the raw file, not the page that shows it",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): NON_UTF8_DESCRIPTION,
}
"""Keyed by the magic bytes at the start of the file. The first match applies."""
DESCRIPTION_BY_MEMBER_SUFFIX = {
    "xl/workbook.xml": "an Excel workbook; in Excel, save the sheet as CSV UTF-8",
    "content.xml": f"an OpenDocument file; {CSV_HINT}",
    "word/document.xml": f"a Word document; {CSV_HINT}",
    "data.pkl": "a PyTorch file; load it with torch.load, and save only the tensors that you need, or save them as CSV",
    ".npy": f"a NumPy archive; {ARRAY_HINT}",
}
"""For zip archives, keyed by the suffix of a member's name."""


def describe_file(path: str | Path) -> str:
    """Return the probable format of ``path`` and how to convert it, detected from the file's content.

    The text is meant to end an error message, and has the form "it seems to be FORMAT; FIX".
    """
    path = Path(path)
    if path.is_dir():
        return "it is a directory; pass a file inside it"
    with path.open("rb") as file:
        prefix = file.read(4096)
    if not prefix:
        return "it is empty; save or copy it again"
    return f"it seems to be {_describe_format(path, prefix)}"


def _describe_format(path: Path, prefix: bytes) -> str:
    if prefix.startswith(b"PK\x03\x04"):
        return _describe_zip_archive(path)
    if path.suffix.lower() in (".rds", ".rda", ".rdata"):
        return "R data; load it in R, and save the table with write.csv"
    for signatures, description in DESCRIPTION_BY_SIGNATURE.items():
        if prefix.startswith(signatures):
            return description
    if prefix[8:10] == b'{"' and b"\0" in prefix[:8]:
        return "a safetensors file; use it as data.vectors"
    if b"\0" in prefix or sum(byte < 9 for byte in prefix) > len(prefix) / 100:
        return "binary data in an unknown format; export it as CSV or JSON from the program that wrote it"
    try:
        with path.open(encoding="utf-8") as file:
            while file.read(2**20):
                pass
    except UnicodeDecodeError:
        return NON_UTF8_DESCRIPTION
    return "text in an unsupported format; the manual lists the supported formats"


def _describe_zip_archive(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            member_names = archive.namelist()
    except zipfile.BadZipFile:
        return "a truncated PyTorch file, workbook or zip archive; save or copy it again"
    for suffix, description in DESCRIPTION_BY_MEMBER_SUFFIX.items():
        if any(name.endswith(suffix) for name in member_names):
            return description
    return f"a zip archive; {EXTRACT_HINT}"
