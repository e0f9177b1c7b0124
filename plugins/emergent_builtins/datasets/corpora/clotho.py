"""Clotho 2.1 (Drossos, Lipping and Virtanen, 2020): about 7 GB of environmental audio, licensed per clip."""

from emergent_builtins.datasets.corpora.archives import ArchiveCorpus


class Clotho(ArchiveCorpus):
    """Provides background noise for data.noise."""

    role = "noise"
    extension = ".wav"
    base_url = "https://zenodo.org/records/4783391/files"
    checksums = {  # noqa: RUF012
        "clotho_audio_development.7z": "md5:c8b05bc7acdb13895bb3c6a29608667e",
        "clotho_audio_validation.7z": "md5:7dba730be08bada48bd15dc4e668df59",
        "clotho_audio_evaluation.7z": "md5:4569624ccadf96223f19cb59fe4f849f",
    }
