"""The programs in the manual are those that are compiled, and they do what their pages say."""

import os
import re
import subprocess
import tempfile
import unittest

from pages import ROOT, code_blocks


def read(path: str) -> str:
    return (ROOT / path).read_text("utf-8")


def run(variable: str, folder: str | None = None) -> str:
    """The output of the program that an environment variable names."""
    return subprocess.check_output([os.environ[variable]], cwd=folder, text=True)


def errors_by_epoch(output: str) -> dict[int, float]:
    lines = re.findall(r"^epoch (\d+): error (\S+)$", output, re.MULTILINE)
    return {int(epoch): float(error) for epoch, error in lines}


class QuickstartTest(unittest.TestCase):
    def test_the_readme_shows_it_whole(self) -> None:
        self.assertIn(read("examples/quickstart/main.cpp"), code_blocks(read("README.md"), "cpp"))

    def test_it_learns(self) -> None:
        (accuracy,) = re.findall(r"^accuracy (\S+)$", run("QUICKSTART"), re.MULTILINE)
        self.assertGreaterEqual(float(accuracy), 0.95)


class CustomOptimizerTest(unittest.TestCase):
    def test_the_guide_shows_it_whole(self) -> None:
        blocks = code_blocks(read("docs/guide/README.md"), "cpp")
        self.assertIn(read("examples/custom_optimizer/lion.h"), blocks)


class RecipesTest(unittest.TestCase):
    def test_the_page_shows_each_whole(self) -> None:
        blocks = code_blocks(read("docs/guide/recipes.md"), "cpp")
        files = sorted((ROOT / "examples/recipes").glob("*.h"))
        self.assertEqual(len(blocks), len(files))
        for file in files:
            body = file.read_text("utf-8").partition("using namespace reprise;\n\n")[2]
            self.assertIn(body.removesuffix("\n}  // namespace recipes\n"), blocks, file.name)


class TutorialTest(unittest.TestCase):
    def test_the_blocks_of_the_page_add_up_to_the_project(self) -> None:
        for language, file in [("cpp", "main.cpp"), ("cmake", "CMakeLists.txt")]:
            blocks = code_blocks(read("docs/tutorial.md"), language)
            self.assertEqual("\n".join(blocks), read(f"examples/tutorial/{file}"))

    def test_it_learns_replays_and_goes_on_where_it_stopped(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            output = run("TUTORIAL", folder)
            first, second = errors_by_epoch(output), errors_by_epoch(run("TUTORIAL", folder))
        self.assertIn("637 steps (637 replayed)", output)
        self.assertGreater(first[0], 0.4)
        self.assertLess(first[10], 0.02)  # The noise alone gives 0.01.
        self.assertAlmostEqual(second[10], first[10], places=5)
        self.assertLess(second[20], second[10])
