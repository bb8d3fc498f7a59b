"""Remembers which files were clean, by content, for every checkout on the machine.

What a file includes is known only after it has been linted. So, as in ccache's direct mode, a
key covers the file and the command, and leads to records of the headers that clean runs read.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class ResultCache:
    def __init__(self, folder: Path, checkout: Path) -> None:
        self._folder = folder
        self._checkout = checkout
        self._digests: dict[Path, str | None] = {}

    def _digest_of(self, file: Path) -> str | None:
        if file not in self._digests:
            self._digests[file] = _digest(file.read_bytes()) if file.is_file() else None
        return self._digests[file]

    def _portable(self, text: str | Path) -> str:
        """Drops the checkout's location, which is all that tells two clones apart."""
        return str(text).replace(str(self._checkout), ".")

    def key(self, words: Sequence[str], files: Sequence[Path]) -> str:
        """Names one run: `words` are its tool and command, `files` its source and settings."""
        parts = [*map(self._portable, words), *map(self._digest_of, files)]
        return _digest(json.dumps(parts).encode())

    def find(self, key: str) -> set[Path] | None:
        """The headers that a clean run read, if there was one and none has changed since."""
        for record in (self._folder / key).glob("*.json"):
            names = json.loads(record.read_text())
            headers = {self._checkout / name: digest for name, digest in names.items()}
            if all(self._digest_of(header) == digest for header, digest in headers.items()):
                return set(headers)
        return None

    def add(self, key: str, headers: Iterable[Path]) -> None:
        digests = {self._portable(header): self._digest_of(header) for header in sorted(headers)}
        record = json.dumps(digests).encode()
        folder = self._folder / key
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(record)
        Path(partial.name).replace(folder / f"{_digest(record)}.json")
