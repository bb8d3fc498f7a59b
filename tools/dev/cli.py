"""The command line of ./dev."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from compare.programs import Settings
from dev import arguments, bench, commands, data, datasets, fuzz, lint, machine, presets, toolchain
from dev.gpu_check import command as gpu_check
from dev.gpu_check import options as gpu_options
from dev.shell import exit_status_of


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev",
        description="Builds, runs and checks Reprise, first installing whatever that takes.",
        epilog="`./dev help COMMAND` lists a command's options. See also docs/guide/building.md.",
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return subparsers.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )

    def add_preset(command: argparse.ArgumentParser) -> None:
        command.add_argument("--preset", default=presets.DEFAULT, help="default: %(default)s")

    run = add("run", "build one example and run it")
    run.add_argument(commands.EMULATED_FLAG, action="store_true", help="on the emulated GPU")
    run.add_argument("example", nargs="?", metavar="EXAMPLE", help="default: gcn")
    run.add_argument("flags", nargs="*", metavar="FLAGS", help="passed to the example")

    test = add("test", "build and run the tests", "Other flags, such as -R NAME, go to ctest.")
    add_preset(test)
    test.add_argument("--target", action="append", default=[], help="build only this; repeatable")

    build = add("build", "build everything, optimised, into build/")
    add_preset(build)
    build.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")

    check = add("lint", "check the format of, and lint, the C++, CUDA, Python and shell")
    check.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="default: everything")
    check.add_argument("--fix", action="store_true", help="first apply the formatters' fixes")
    check.add_argument("--only", action="append", choices=lint.CHECKS, help="repeatable")

    search = add("fuzz", "run libFuzzer on the parsers of files")
    search.add_argument("targets", nargs="*", metavar="TARGET", help="as csv; default: all")
    search.add_argument(
        "--seconds", type=arguments.count, default=60, metavar="N", help="per target; default: 60"
    )

    timing = add("bench", "time training steps and kernels beside PyTorch")
    timing.add_argument(
        "cases", nargs="*", metavar="CASE", help="as gcn/h16, gemm or wide; default: all but wide"
    )
    timing.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    timing.add_argument("--threads", type=arguments.count, default=machine.cores(), metavar="N")
    timing.add_argument(
        "--min-time", type=arguments.seconds, default=3.0, metavar="SECONDS", help="per step"
    )
    timing.add_argument(
        "--rounds", type=arguments.count, default=1, metavar="N", help="repeat, and take medians"
    )
    timing.add_argument("--seed", type=int, default=0, metavar="N", help="of the shapes of wide")
    timing.add_argument("--json", type=arguments.output_file, metavar="FILE", help="the results")

    gpu = add("gpu-check", "test, train and time on a real GPU, beside PyTorch")
    gpu.add_argument("--emulated", action="store_true", help="rehearse on the emulator instead")
    gpu.add_argument(
        "--pack",
        type=arguments.output_file,
        metavar="FILE",
        help="run nothing, but write a .tar.xz that runs on another machine",
    )
    add_preset(gpu)
    gpu_options.add_to(gpu)

    fetch = add("data", "download a public data set into datasets/, and show its terms")
    fetch.add_argument("name", choices=datasets.DATASETS)
    fetch.add_argument(
        "--mirror",
        default=os.environ.get(data.MIRROR_VARIABLE),
        metavar="URL",
        help=f"a folder that holds the same files; default: ${data.MIRROR_VARIABLE}",
    )

    tools = add("toolchain", "install a compiler, CMake, the libraries and CUDA without root")
    tools.add_argument(
        "--cuda", action=argparse.BooleanOptionalAction, help="default: if there is a GPU"
    )
    tools.add_argument("--remove", action="store_true", help="go back to the system's tools")

    add("help", "show this list, or the options of a command")
    return parser


def _gpu_check(options: argparse.Namespace) -> None:
    chosen = gpu_options.Options.parsed(options)
    if options.pack:
        gpu_check.pack(options.preset, options.pack, chosen, emulated=options.emulated)
    else:
        gpu_check.check(options.preset, chosen, emulated=options.emulated)


def _dispatch(words: Sequence[str]) -> None:
    parser = _make_parser()
    match words:
        case [] | ["help"]:
            words = ["--help"]
        case ["help", command]:
            words = [command, "--help"]
        case ["run", *rest] if rest not in (["-h"], ["--help"]):
            commands.run_example(rest)  # Unparsed, because the flags are the example's.

    options, unknown = parser.parse_known_args(words)
    if unknown and options.command != "test":
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    match options.command:
        case "test":
            commands.test(options.preset, options.target, unknown)
        case "build":
            commands.build(options.preset, options.targets)
        case "lint":
            lint.run(options.paths, options.only or lint.USUAL_CHECKS, fix=options.fix)
        case "fuzz":
            fuzz.run(options.targets, options.seconds)
        case "bench":
            settings = Settings(options.device, options.threads, options.min_time, options.rounds)
            bench.run(options.cases, settings, options.seed, options.json)
        case "gpu-check":
            _gpu_check(options)
        case "data":
            commands.fetch_data(options.name, options.mirror)
        case "toolchain" if options.remove:
            toolchain.remove()
        case "toolchain":
            toolchain.install(cuda=bool(machine.gpus()) if options.cuda is None else options.cuda)


def main(words: Sequence[str]) -> int:
    return exit_status_of(lambda: _dispatch(words))
