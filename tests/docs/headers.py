"""Finds what the public headers declare. It knows as much C++ as their formatted text needs."""

import re
from collections.abc import Iterator
from pathlib import Path

from pages import ROOT

NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^#(?:\\\n|[^\n])*', re.M | re.S)
# What would pass for a declaration's name or body: constraints and attributes.
DECORATION = re.compile(
    r"requires requires\([^)]*\) \{[^}]*\}|(?<!= )requires\((?:[^()]|\([^()]*\))*\)|\[\[\w+\]\] "
)
NAMED = re.compile(r"\b(?:struct|class|concept|using) (\w+)|([\w:]+)(?:\(| =)")


def public_headers() -> list[Path]:
    found = ROOT.glob("*/include/reprise/*/**/*.h")
    return sorted(header for header in found if header.parent.name != "detail")


def _declarations(source: str) -> Iterator[tuple[list[str], str]]:
    """Each declaration outside a class or a function, up to its body, with its namespaces."""
    namespaces: list[str] = []
    depth = 0  # Of the braces that are not a namespace's.
    parentheses = 0
    text = ""
    for piece in re.split(r"([{}();])", DECORATION.sub("", NOT_CODE.sub("", source))):
        if depth > 0 or (parentheses > 0 and piece == "{"):
            depth += {"{": 1, "}": -1}.get(piece, 0)
        elif piece == "}":
            namespaces.pop()
        elif piece in ("{", ";"):
            text = " ".join(text.split())
            if text.startswith("namespace "):
                namespaces.append(text.removeprefix("namespace "))
            else:
                yield "::".join(namespaces).split("::"), text
                depth = int(piece == "{")
            text = ""
        else:
            parentheses += {"(": 1, ")": -1}.get(piece, 0)
            text += piece


def _name_in(declaration: str) -> str | None:
    """None for an operator, a deduction guide, or a member that is defined outside its class."""
    text = declaration
    if not text or re.search(r"\boperator\b|->", text):
        return None
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    match = NAMED.search(text)
    if match is None:
        raise ValueError(f"cannot tell what this declares: {declaration}")
    name = match[1] or match[2]
    return None if "::" in name else name


def public_names(source: str) -> set[str]:
    """Macros, and the functions, types and constants outside `detail`, without `reprise::`."""
    names = set(re.findall(r"^#define (\w+)", source, re.MULTILINE))
    for namespaces, declaration in _declarations(source):
        is_public = namespaces[0] == "reprise" and "detail" not in namespaces
        if is_public and (name := _name_in(declaration)):
            names.add("::".join([*namespaces[1:], name]))
    return names
