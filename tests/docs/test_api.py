"""docs/api.md lists what the public headers declare: no less, and no more."""

import re
import unittest
from pathlib import Path
from typing import NamedTuple

from headers import public_headers, public_names
from pages import ROOT, links

PAGE = ROOT / "docs/api.md"


class Row(NamedTuple):
    header: Path
    is_opt_in: bool
    names: set[str]
    members: set[str]  # Those that the notes mention, as `.name` or `Type::name`.


def rows() -> list[Row]:
    cells = re.findall(r"^\| (\[`.*?)\|(.*?)\|(.*)\|$", PAGE.read_text("utf-8"), re.MULTILINE)
    return [
        Row(
            header=(PAGE.parent / links(header)[0]).resolve(),
            is_opt_in="†" in header,
            names=set(re.findall(r"`([\w:]+)[^`]*`", names)),
            members=set(re.findall(r"`(?:\.|[A-Z]\w+::)(\w+)", notes)),
        )
        for header, names, notes in cells
    ]


def is_implied(name: str) -> bool:
    """By the page's introduction."""
    return name.endswith(("Options", "to_string"))


def included_by(source: Path) -> set[str]:
    """The headers that it includes, directly or not, as an #include spells them."""
    headers = {str(header).rpartition("/include/")[2]: header for header in public_headers()}
    found: set[str] = set()
    unread = [source]
    while unread:
        names = set(re.findall(r'#include "(.*)"', unread.pop().read_text("utf-8"))) - found
        found |= names
        unread += [headers[name] for name in names if name in headers]
    return found


class ApiTest(unittest.TestCase):
    def test_each_header_has_its_names_listed(self) -> None:
        listed: dict[Path, set[str]] = {header: set() for header in public_headers()}
        for row in rows():
            listed[row.header] |= row.names
        for header, names in listed.items():
            declared = {n for n in public_names(header.read_text("utf-8")) if not is_implied(n)}
            with self.subTest(str(header.relative_to(ROOT))):
                self.assertEqual(declared - names, set(), "Add these to docs/api.md.")
                self.assertEqual(names - declared, set(), "Remove these from docs/api.md.")

    def test_members_in_the_notes_are_in_the_header(self) -> None:
        for row in rows():
            words = set(re.findall(r"\w+", row.header.read_text("utf-8")))
            self.assertEqual(row.members - words, set(), row.header)

    def test_headers_that_the_umbrella_leaves_out_are_marked(self) -> None:
        included = included_by(ROOT / "cmake/reprise.h.in")
        for row in rows():
            is_included = str(row.header).rpartition("/include/")[2] in included
            self.assertEqual(row.is_opt_in, not is_included, row.header)

    def test_declarations_are_told_from_members_and_internals(self) -> None:
        source = """
            namespace reprise {
            namespace detail { void hidden(); }
            class [[nodiscard]] Guard { void member(); };  // void comment();
            template <class T = int>
              requires(sizeof(T) > 1)
            Tensor op(T x, const Options& options = {}) { return {}; }
            Tensor operator+(Guard a, Guard b);
            namespace nn { inline constexpr int kLimit = 1; }
            }
        """
        self.assertEqual(public_names(source), {"Guard", "op", "nn::kLimit"})
