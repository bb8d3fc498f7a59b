"""./dev data: downloads a data set. Its folder appears whole and verified, or not at all."""

import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from dev.datasets import Dataset
from dev.shell import DevError, UsageError, say

MIRROR_VARIABLE = "REPRISE_DATA_MIRROR"
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**20


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _download(url: str, file: Path, sha256: str) -> None:
    say(f"downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply, file.open("wb") as out:
            while chunk := reply.read(CHUNK_BYTES):
                out.write(chunk)
    except (OSError, http.client.HTTPException) as error:
        raise DevError(f"cannot download {url}: {error}. --mirror names another source.") from None
    if (found := _sha256(file)) != sha256:
        raise DevError(f"{url} is not the expected file: its SHA-256 is {found}, not {sha256}.")


def _unpack(archive: Path) -> None:
    with tarfile.open(archive) as members:
        for member in members:
            if member.isfile() and (contents := members.extractfile(member)):
                with archive.with_name(Path(member.name).name).open("wb") as out:
                    shutil.copyfileobj(contents, out)


def _verify(dataset: Dataset, folder: Path) -> None:
    for name, sha256 in dataset.sha256.items():
        file = folder / name
        if not file.is_file() or _sha256(file) != sha256:
            raise DevError(f"{file} is missing or changed. Remove its folder to download afresh.")


def fetch(dataset: Dataset, home: Path, mirror: str | None) -> Path:
    """Returns the data set's folder under `home`, downloading it unless it is there already."""
    source = (mirror or dataset.source).rstrip("/")
    if urllib.parse.urlsplit(source).scheme not in ("https", "http", "file"):
        raise UsageError(f"the mirror must be an https://, http:// or file:// URL, not {mirror}.")
    print(f"Credit: {dataset.credit}\nTerms: {dataset.terms}", flush=True)

    folder = home / dataset.folder
    if folder.exists():
        _verify(dataset, folder)
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
        staged = Path(scratch) / folder.name  # Not the scratch folder itself, which is private.
        for name, sha256 in dataset.sha256.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            _download(f"{source}/{name}", staged / name, sha256)
            if name.endswith(".tar.gz"):
                _unpack(staged / name)
        staged.rename(folder)
    return folder
