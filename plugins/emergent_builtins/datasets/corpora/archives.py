"""Downloads a corpus's archives, verifies their checksums, and extracts only the audio and licence files."""

import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar

import pooch
import py7zr
from filelock import FileLock
from pydantic import Field

from emergent import Config, Corpus, DataError, DependencyError

LICENCE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|copyright|readme|attribution|credits|notice", re.IGNORECASE)
"""Matches the names of the files that give a corpus's authors and terms of use."""


class ArchiveCorpusConfig(Config):
    """Settings of a corpus that is downloaded as archives."""

    mirror: str = Field("", pattern=r"^(https?://.+)?$")
    """Base URL of a mirror that serves the archives under the same file names."""


class ArchiveCorpus(Corpus):
    """Base class of corpora that are published as zip or 7z archives.

    Attributes:
        base_url: The URL of the directory that contains the archives.
        checksums: The checksum of each archive, by file name, in pooch's format ``algorithm:hex``.
        extension: The extension of the data files to extract, with its dot.
    """

    config: ArchiveCorpusConfig
    base_url: ClassVar[str]
    checksums: ClassVar[Mapping[str, str]]
    extension: ClassVar[str]

    def fetch(self, folder: Path) -> None:
        """Extract each archive into a subdirectory of ``folder``, unless that subdirectory exists.

        Raises:
            DependencyError: A download failed.
            DataError: An archive has the wrong checksum, an unsafe path, or no data file.
        """
        download_directory = folder / ".downloads"  # Hidden, so that partial files are never read as data.
        download_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(download_directory / "lock"):
            for name, checksum in self.checksums.items():
                target = folder / Path(name).stem
                if target.exists():
                    continue
                archive = self._download_archive(name, checksum, download_directory)
                staging_directory = download_directory / "unpacked"
                shutil.rmtree(staging_directory, ignore_errors=True)
                self._extract_archive(archive, staging_directory)
                staging_directory.rename(target)
                archive.unlink()

    def _download_archive(self, name: str, checksum: str, directory: Path) -> Path:
        url = f"{(self.config.mirror or self.base_url).rstrip('/')}/{name}"
        try:
            return Path(pooch.retrieve(url, checksum, name, directory, progressbar=True))
        except ValueError:
            raise DataError(f"{url} does not have the checksum {checksum}, and was deleted. Try again.") from None
        except OSError as error:
            raise DependencyError(
                f"cannot download {url} ({error}). Try again, or copy the file to {directory}."
            ) from None

    def _extract_archive(self, archive: Path, directory: Path) -> None:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zip_file:  # zipfile extracts a symbolic link as a regular file.
                zip_file.extractall(directory, self._select_members(archive, zip_file.namelist()))
        else:
            with py7zr.SevenZipFile(archive) as seven_zip_file:
                names = [file.filename for file in seven_zip_file.files if not file.is_symlink]
                seven_zip_file.extract(directory, self._select_members(archive, names))

    def _select_members(self, archive: Path, names: list[str]) -> list[str]:
        """Return the data and licence files among ``names``, after checking that no path leaves the directory."""
        for path in (PurePosixPath(name.replace("\\", "/")) for name in names):
            if path.is_absolute() or ".." in path.parts:
                raise DataError(f"{archive.name} has a path outside its directory ({path}), so it was not extracted.")
        data_names = {name for name in names if name.lower().endswith(self.extension)}
        if not data_names:
            raise DataError(f"{archive.name} contains no {self.extension} file, so it was not extracted.")
        return [name for name in names if name in data_names or LICENCE_FILE_PATTERN.search(name)]
