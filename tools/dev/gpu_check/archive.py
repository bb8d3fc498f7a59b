"""The archive of a results folder: the journal, and every log, profile and tuner's record."""

import io
import shutil
import tarfile
from pathlib import Path

from dev.gpu_check import journal
from dev.shell import UsageError

FILE = "gpu-results.tar.gz"
TOP = "gpu-results"
MAX_BYTES = 16_000_000
# Files are whole unless the archive is too large. Then the largest lose their middles.
FILE_LIMITS = (2**26, 2**20, 2**17, 2**14, 2**11)


def _write(folder: Path, archive: Path, limit: int) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=3) as tar:
        for file in sorted(folder.rglob("[!.]*")):
            try:
                content = file.read_bytes()
            except (FileNotFoundError, IsADirectoryError):  # The stages are still at work.
                continue
            if len(content) > limit and file.name != journal.FILE:
                content = content[: limit // 2] + b"\n[...]\n" + content[-limit // 2 :]
            member = tarfile.TarInfo(f"{TOP}/{file.relative_to(folder)}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def save(folder: Path, archive: Path) -> None:
    """Replaces the archive at a stroke, so that a kill leaves the last one whole."""
    draft = archive.with_name(f".{archive.name}")
    for limit in FILE_LIMITS:
        _write(folder, draft, limit)
        if draft.stat().st_size <= MAX_BYTES:
            break
    draft.replace(archive)


def restore(source: Path, folder: Path) -> None:
    """Fills a results folder from an archive, or from another such folder."""
    if source.is_dir():
        shutil.copytree(source, folder, dirs_exist_ok=True)
    elif source.is_file() and tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            for member in tar:
                file = folder / member.name.removeprefix(f"{TOP}/")
                is_inside = file.resolve().is_relative_to(folder.resolve())
                if is_inside and member.isfile() and (content := tar.extractfile(member)):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content.read())
    if not (folder / journal.FILE).exists():
        raise UsageError(f"--skip-done: {source} holds no results of a GPU check.")
