"""./dev data, against a mirror in a scratch folder."""

import contextlib
import dataclasses
import functools
import hashlib
import http.server
import io
import tarfile
import tempfile
import threading
from pathlib import Path

from dev import data
from dev.datasets import Dataset
from dev.shell import DevError, UsageError
from sandbox import SandboxTest

FILES = {"toy.x": "features", "toy.y": "labels"}


class DataTest(SandboxTest):
    def setUp(self):
        super().setUp()
        for name, text in FILES.items():
            self.write(f"mirror/{name}", text)
        self.mirror = (self.home / "mirror").as_uri()
        self.datasets = self.home / "datasets"
        self.dataset = Dataset(
            folder="toy/raw",
            source=(self.home / "absent").as_uri(),
            example="gcn",
            credit="Somebody (2000).",
            terms="For tests only.",
            sha256={
                name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()
            },
        )

    def fetch(self, mirror):
        return data.fetch(self.dataset, self.datasets, mirror)

    def assert_nothing_is_left(self):
        self.assertEqual(list((self.datasets / "toy").iterdir()), [])

    def test_the_files_arrive_over_http_with_their_terms(self):
        files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=self.home)
        with http.server.HTTPServer(("127.0.0.1", 0), files) as server:
            threading.Thread(target=server.serve_forever).start()
            try:
                folder = self.fetch(f"http://127.0.0.1:{server.server_port}/mirror/")
            finally:
                server.shutdown()
        self.assertEqual(folder, self.datasets / "toy/raw")
        self.assertEqual({file.name: file.read_text() for file in folder.iterdir()}, FILES)
        self.assertEqual(
            self.stdout.getvalue(), "Credit: Somebody (2000).\nTerms: For tests only.\n"
        )

    def test_an_archive_is_unpacked_without_its_folders(self):
        with tempfile.TemporaryDirectory() as scratch:
            file, archive = Path(scratch) / "a.bin", Path(scratch) / "set.tar.gz"
            file.write_bytes(b"pixels")
            with tarfile.open(archive, "w:gz") as members:
                members.add(file, "batches/a.bin")
            hashes = {archive.name: hashlib.sha256(archive.read_bytes()).hexdigest()}
            self.dataset = dataclasses.replace(self.dataset, sha256=hashes)
            with contextlib.redirect_stdout(io.StringIO()):
                folder = data.fetch(self.dataset, self.datasets, Path(scratch).as_uri())
        self.assertEqual((folder / "a.bin").read_bytes(), b"pixels")

    def test_a_second_call_downloads_nothing(self):
        self.assertEqual(self.fetch(self.mirror), self.fetch(mirror=None))

    def test_a_wrong_file_is_named_and_nothing_is_kept(self):
        self.write("mirror/toy.y", "other labels")
        with self.assertRaisesRegex(DevError, "toy.y is not the expected file"):
            self.fetch(self.mirror)
        self.assert_nothing_is_left()

    def test_a_missing_file_is_named_and_nothing_is_kept(self):
        (self.home / "mirror/toy.y").unlink()
        with self.assertRaisesRegex(DevError, "cannot download .*toy.y"):
            self.fetch(self.mirror)
        self.assert_nothing_is_left()

    def test_a_file_that_the_user_changed_is_not_overwritten(self):
        edited = self.fetch(self.mirror) / "toy.x"
        edited.write_text("my own features")
        with self.assertRaisesRegex(DevError, "toy.x is missing or changed"):
            self.fetch(self.mirror)
        self.assertEqual(edited.read_text(), "my own features")

    def test_a_mirror_must_be_a_url(self):
        self.assertRaises(UsageError, self.fetch, "some/folder")
