"""The Aachen Impulse Response database (Jeub, Schäfer and Vary, 2009): 203 MB, under the MIT licence."""

from emergent_builtins.datasets.corpora.archives import ArchiveCorpus


class Air(ArchiveCorpus):
    """Provides measured room impulse responses for data.rooms."""

    role = "rooms"
    extension = ".mat"
    base_url = "https://www.iks.rwth-aachen.de/fileadmin/user_upload/downloads/forschung/tools-downloads"
    checksums = {  # noqa: RUF012
        "air_database_release_1_4.zip": "sha256:d2fd52767505c402e8aed9299dcd046493c8254cfab2f769fcf480dc7c616a5f"
    }
