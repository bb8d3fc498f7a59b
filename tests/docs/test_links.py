"""Every relative link of the manual leads somewhere, and the README leads to every page."""

import re
import unittest
from pathlib import Path

from pages import ROOT, all_pages, anchors, links


def broken_links(page: Path, text: str) -> list[str]:
    def resolves(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target.read_text("utf-8")))

    return [link for link in links(text) if "://" not in link and not resolves(link)]


class LinkTest(unittest.TestCase):
    def test_links_and_anchors_resolve(self) -> None:
        for page in all_pages():
            with self.subTest(str(page.relative_to(ROOT))):
                self.assertEqual(broken_links(page, page.read_text("utf-8")), [])

    def test_a_missing_file_or_heading_is_found(self) -> None:
        text = "[a](docs/absent.md) [b](#absent) [`c`](#a-whole-program) `f[0](x)`"
        self.assertEqual(broken_links(ROOT / "README.md", text), ["docs/absent.md", "#absent"])

    def test_the_readme_links_to_every_page(self) -> None:
        readme = (ROOT / "README.md").read_text("utf-8")
        linked = {link.partition("#")[0] for link in links(readme)}
        pages = {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")}
        self.assertEqual(pages - linked, set())

    def test_the_architecture_page_names_the_folders_that_there_are(self) -> None:
        page = (ROOT / "docs/internals/architecture.md").read_text("utf-8")
        named = set(re.findall(r"`((?:\w+/src|tools)/[\w/]+)/`", page))
        found = {
            str(folder.relative_to(ROOT))
            for pattern in ("*/src/*", "tools/*")
            for folder in ROOT.glob(pattern)
            if folder.is_dir() and not folder.relative_to(ROOT).parts[0].startswith("build")
        }
        self.assertEqual(found - named, set())
        self.assertEqual([name for name in named if not (ROOT / name).is_dir()], [])
