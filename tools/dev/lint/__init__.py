"""./dev lint: every formatter and linter, each on its own kind of file. A warning is a failure."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from dev import packages
from dev.lint import clang_tidy, sources, tools
from dev.lint.sources import Language
from dev.shell import DevError, UsageError, cache_folder, say, succeeds


def _ruff(files: Sequence[Path], fix: bool) -> bool:
    ruff = tools.python_tool("ruff")
    if fix:
        succeeds([ruff, "check", "--quiet", "--fix-only", *files])
        succeeds([ruff, "format", "--quiet", *files])
    clean = succeeds([ruff, "check", "--quiet", *files], to_stdout=True)
    return succeeds([ruff, "format", "--quiet", "--diff", *files], to_stdout=True) and clean


def _mypy(files: Sequence[Path], _fix: bool) -> bool:
    options = ["--no-error-summary", f"--cache-dir={cache_folder() / 'lint/mypy'}"]
    return succeeds([tools.python_tool("mypy"), *options, *files], to_stdout=True)


def _shellcheck(files: Sequence[Path], _fix: bool) -> bool:
    packages.require([packages.Package("shellcheck", "shellcheck", "shellcheck", essential=True)])
    return succeeds(["shellcheck", *files], to_stdout=True)


def _clang_format(files: Sequence[Path], fix: bool) -> bool:
    options = ["-i"] if fix else ["--dry-run", "--Werror"]
    return succeeds([tools.clang_tool("clang-format"), *options, *files])


def _clang_tidy(files: Sequence[Path], _fix: bool) -> bool:
    return clang_tidy.check(files, united=True)


def _clang_tidy_alone(files: Sequence[Path], _fix: bool) -> bool:
    return clang_tidy.check(files, united=False)


# The quickest come first, and a formatter before the linter that reads its result.
_CHECKS: dict[str, tuple[Language, Callable[[Sequence[Path], bool], bool]]] = {
    "ruff": (Language.PYTHON, _ruff),
    "shellcheck": (Language.SHELL, _shellcheck),
    "clang-format": (Language.CPP, _clang_format),
    "mypy": (Language.PYTHON, _mypy),
    "clang-tidy": (Language.CPP, _clang_tidy),
    "clang-tidy-alone": (Language.CPP, _clang_tidy_alone),
}
CHECKS = tuple(_CHECKS)
USUAL_CHECKS = CHECKS[:-1]


def run(paths: Sequence[Path], names: Collection[str], *, fix: bool) -> None:
    """Runs the named checks on the files under `paths`, all of them even if one fails."""
    found = sources.find(paths)
    passed = {}
    for name, (language, check) in _CHECKS.items():
        files = found[language]
        if name == "mypy":
            files = [file for file in files if not sources.is_test(file)]
        if name in names and files:
            say(f"{name}: {len(files)} {'file' if len(files) == 1 else 'files'}")
            passed[name] = check(files, fix)
    if not passed:
        raise UsageError("there is nothing to lint in these paths.")
    if failed := [name for name, clean in passed.items() if not clean]:
        raise DevError(f"lint failed: {', '.join(failed)}.")
    say("lint passed")
