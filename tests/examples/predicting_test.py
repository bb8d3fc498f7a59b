"""Follows docs/examples/predicting.md. PROGRAMS is what the programs' paths begin with."""

import csv
import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

from user_files import JOBS, commands, write_rows


class Predicting(unittest.TestCase):
    def setUp(self):
        random.seed(0)
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def run_example(self, example, *flags):
        command = [os.environ["PROGRAMS"] + example, *flags, "--json", "run.json"]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads((self.folder / "run.json").read_text())["metrics"]

    def rows_of(self, name):
        with (self.folder / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def train(self, example, *flags):
        make, name, count = JOBS[example]
        make(self.folder / name, count, True)
        return self.run_example(example, *commands(example)[0], *flags)

    def predict(self, example, count, spoil=lambda _: None):
        make, name, _ = JOBS[example]
        self.classes = make(self.folder / f"new_{name}", count, False)
        spoil(self.folder / f"new_{name}")
        flags = commands(example)[1]
        metrics = self.run_example(example, *flags)
        rows = self.rows_of(flags[-1])
        self.assertEqual(metrics["unpredicted_rows"], sum(bool(row["problem"]) for row in rows))
        return rows

    def check_classifier(self, example, id_column, ids, spoil=None):
        """`spoil` adds a last input that cannot be predicted."""
        metrics = self.train(example, "--predictions", "test.csv", "--profile", "report.html")
        tested = self.rows_of("test.csv")
        for name, scores in metrics["classes"].items():
            found = [row["prediction"] == name for row in tested if row["label"] == name]
            self.assertAlmostEqual(scores["recall"], sum(found) / len(found), places=5)
        self.assertIn("Confusion", (self.folder / "report.html").read_text())

        rows = self.predict(example, len(ids), spoil or (lambda _: None))
        if spoil:
            last = rows.pop()
            self.assertTrue(last["problem"])
            self.assertEqual(last["prediction"], "")
        self.assertEqual([row[id_column] for row in rows], ids)
        self.assertEqual([row["prediction"] for row in rows], self.classes)
        self.assertTrue(all(0.5 <= float(row["probability"]) <= 1 for row in rows))

    def test_nodes_with_raw_columns_and_categories(self):
        def spoil(folder):
            with (folder / "nodes.csv").open("a") as file:
                file.write("lost,40,50000,west\n")

        self.check_classifier("gcn", "id", [f"c{i}" for i in range(40)], spoil)
        self.run_example("gcn", *commands("gcn")[1], "--embeddings", "embeddings.csv")
        embeddings = self.rows_of("embeddings.csv")
        self.assertEqual((len(embeddings), len(embeddings[0])), (41, 17))

    def test_graphs_with_raw_attributes(self):
        self.check_classifier("gin", "graph", [str(i + 1) for i in range(300)])
        self.run_example("gin", *commands("gin")[1], "--embeddings", "embeddings.csv")
        self.assertEqual(len(self.rows_of("embeddings.csv")), 1500)

    def test_texts(self):
        def spoil(path):
            with path.open("a") as file:
                file.write("empty,\n")

        self.check_classifier("text", "id", [f"t{i}" for i in range(70)], spoil)

    def test_images(self):
        def spoil(folder):
            (folder / "z.png").write_text("no image")

        self.check_classifier("sparse_cnn", "file", [f"{i:07}.png" for i in range(30)], spoil)

    def test_scenes_without_a_future(self):
        self.train("trajectory")
        rows = self.predict(
            "trajectory", 3, lambda folder: write_rows(folder / "9999999.csv", [["a"]])
        )
        self.assertTrue(rows.pop()["problem"])
        self.assertEqual(len(rows), 3 * 6 * 30)
        self.assertEqual(len({(row["scene"], row["mode"], row["step"]) for row in rows}), len(rows))
        for row in rows:
            self.assertAlmostEqual(float(row["x"]), 2020, delta=60)
            self.assertAlmostEqual(float(row["y"]), 700, delta=60)

    def test_rivers_without_a_gauge(self):
        self.train("runoff", "--predictions", "test.csv")
        tested = {(row["basin"], row["date"]): row["simulated"] for row in self.rows_of("test.csv")}

        def take_the_weather_of_a_trained_one(folder):
            known = self.rows_of("rivers/r00000.csv")
            rows = [list(known[0])[:-1], *(list(row.values())[:-1] for row in known)]
            write_rows(folder / "r00000.csv", rows)

        rows = self.predict("runoff", 2, take_the_weather_of_a_trained_one)
        self.assertEqual([bool(row["problem"]) for row in rows], 2 * ([True] * 89 + [False] * 911))
        for row in rows[900:1000]:
            expected = float(tested[row["basin"], row["date"]])
            self.assertAlmostEqual(float(row["simulated"]), expected, delta=1e-3)

    def test_each_stops_early_and_keeps_its_best_weights(self):
        """The rate is so high that the scores soon stall."""
        for example in ("gcn", "gin", "text", "runoff"):
            with self.subTest(example):
                make, name, count = JOBS[example]
                make(self.folder / name, count, True)
                flags = ["--data", name, "--lr", "0.05", "--patience", "2", "--save", "best.pt"]
                flags += ["--seq-length", "9"] if example == "runoff" else []
                metrics = self.run_example(example, *flags, "--epochs", "200")
                self.assertTrue(metrics["stopped_early"])
                best = (self.folder / "best.pt").read_bytes()
                self.run_example(example, *flags, "--epochs", str(int(metrics["best_epoch"])))
                self.assertTrue(best == (self.folder / "best.pt").read_bytes())


if __name__ == "__main__":
    unittest.main()
