"""Builds the packages and uses them outside the checkout: `.ci/run --full package`."""

import json
import os
import re
import shlex
import shutil
import sys
import unittest
from pathlib import Path

from workspace import Workspace, ci_settings

from dev import build_tree, ctest

SERVED = "4 threads got the same scores as one"
CONSUMED = r"^shared 1\ntrace 6\ntoken 3\ncaught reshape: "
WORKLOADS = ("gcn", "gin", "gpt", "runoff", "sparse_cnn", "text", "trajectory")
TRAINED = r"accuracy: train (9\d|100)\.\d %"
OPTIONAL_LIBRARIES = r"cuda|cublas|cusparse|cudnn|nccl|mpi"


def without(*packages: str) -> list[str]:
    """Options with which CMake acts as if these were not installed."""
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages]


class KernelWorkspace(Workspace):
    def check_the_gate_on_the_emulator(self, project: Path, tree: Path) -> None:
        """examples/custom_kernel passes as it is, and fails at the line of a planted overrun."""
        command = [tree / "custom_kernel_emulated", "1000"]
        self.build(tree, "custom_kernel_emulated")
        self.assertRegex(self.call(*command), r"^cuda:0: emulated")

        kernels = project / "gate.cu"
        source = kernels.read_text()
        guard = source[: source.index("i >= count")].count("\n") + 1
        kernels.write_text(source.replace("i >= count", "i > count"))
        self.build(tree, "custom_kernel_emulated")
        passed, output = self.attempt(*command)
        self.assertFalse(passed)
        self.assertIn(f"gate.cu:{guard + 1}: out-of-bounds access", output)


class PackageTests(KernelWorkspace):
    """What holds for either kind of library. The sources and the build are gone by then."""

    kind: str
    unneeded: tuple[str, ...]  # By a program that uses the package.

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        tree = cls.build_reprise(cls.kind, "package")
        for package in [*tree.glob("*.tar.gz"), *tree.glob("*.deb")]:
            shutil.move(package, cls.folder)
        shutil.rmtree(tree.parent)

        (tarball,) = cls.folder.glob("*.tar.gz")
        cls.call("tar", "-xf", tarball)
        unpacked = cls.folder / tarball.name.removesuffix(".tar.gz")
        cls.prefix = unpacked.rename(cls.folder / "moved elsewhere")
        (cls.deb,) = cls.folder.glob(f"reprise-{cls.kind}_*.deb")

    def finds(self, arguments: str, *options: str, then: str = "") -> tuple[bool, str]:
        project = self.write_project("finder", f"find_package(reprise {arguments})\n{then}")
        place = ["-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={self.prefix}"]
        return self.attempt("cmake", "--fresh", "-GNinja", *place, *ci_settings(), *options)

    def test_embed_serves_from_the_tarball(self) -> None:
        output = self.build_and_run("examples/embed", self.prefix, *without(*self.unneeded))
        self.assertIn(SERVED, output)
        libraries = re.findall(r"\t(\S+) =>", self.call("ldd", self.folder / "embed/build/embed"))
        self.assertNotRegex(" ".join(libraries), OPTIONAL_LIBRARIES)
        self.assertEqual("libreprise_core" in " ".join(libraries), self.kind == "shared")

    def test_the_debs_install_and_train(self) -> None:
        debs = list(self.folder.glob("*.deb"))
        self.call("apt-get", "install", "--yes", "--no-install-recommends", *debs)
        self.addCleanup(self.call, "dpkg", "--purge", *(d.name.partition("_")[0] for d in debs))
        self.assertRegex(self.call("reprise-gcn"), TRAINED)
        self.assertIn(SERVED, self.build_and_run("examples/embed", Path("/usr")))
        self.assertTrue(Path("/usr/share/doc/reprise/docs/guide/README.md").exists())

    def test_every_workload_runs_from_the_tarball(self) -> None:
        for name in WORKLOADS:
            with self.subTest(name):
                output = self.call(self.prefix / f"bin/reprise-{name}", "--max-steps", "2")
                self.assertIn("model: ", output)

    def test_the_programs_predict_as_the_manual_says(self) -> None:
        root = Path(__file__).resolve().parents[2]
        variables = [f"PROGRAMS={self.prefix}/bin/reprise-", f"PYTHONPATH={root}/benchmarks"]
        self.call("env", *variables, sys.executable, root / "tests/examples/predicting_test.py")

    def test_a_copy_of_an_example_builds_by_itself(self) -> None:
        # The sources are the same for both kinds, and runoff alone needs a further library.
        for name in WORKLOADS if self.kind == "shared" else ("gcn", "runoff"):
            with self.subTest(name):
                copy = self.folder / f"my_{name}"
                shutil.copytree(self.prefix / "share/reprise/examples" / name, copy)
                options = [f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DCMAKE_BUILD_TYPE="]
                self.build(self.configure(copy, copy / "build", *options))
                self.assertIn("model: ", self.call(copy / "build" / name, "--max-steps", "2"))

    def test_pkg_config_builds_a_program(self) -> None:
        search = f"PKG_CONFIG_PATH={next(self.prefix.glob('lib*/pkgconfig'))}"
        flags = shlex.split(self.call("env", search, "pkg-config", "--cflags", "--libs", "reprise"))
        source = self.prefix / "share/reprise/examples/quickstart/main.cpp"
        run_path = f"-Wl,-rpath,{next(self.prefix.glob('lib*'))}"
        self.call(
            os.environ.get("CXX", "g++"), "-std=c++20", source, *flags, run_path, "-o", "quick"
        )
        self.assertIn("accuracy 0.9", self.call(self.folder / "quick"))

    def test_the_main_deb_needs_nothing_optional(self) -> None:
        depends = self.call("dpkg-deb", "--field", self.deb, "Depends")
        self.assertIn("libhwy1", depends)
        self.assertEqual("libfmt-dev" in depends, self.kind == "static")
        self.assertNotRegex(depends, OPTIONAL_LIBRARIES)

    def test_a_custom_kernel_builds_by_itself(self) -> None:
        output = self.build_and_run("examples/custom_kernel", self.prefix)
        self.assertIn("replay on other data", output)
        self.assertTrue(any((self.folder / "custom_kernel/build").rglob("gate.cu.o")))

    def test_a_custom_kernel_is_checked_on_the_emulator(self) -> None:
        project = self.copy_project("examples/custom_kernel")
        tree = self.configure(project, self.folder / "gate", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.check_the_gate_on_the_emulator(project, tree)

    def test_the_tutorial_builds_by_itself(self) -> None:
        self.assertIn("epoch 10: error", self.build_and_run("examples/tutorial", self.prefix))

    def test_the_opt_in_headers_work(self) -> None:
        self.assertRegex(self.build_and_run("tests/package/consumer", self.prefix), CONSUMED)

    def test_the_doctor_runs(self) -> None:
        self.assertRegex(self.call(self.prefix / "bin/reprise-doctor"), r"runtime +CUDA \d+")

    def test_the_distributed_component_joins_a_job(self) -> None:
        self.assertIn("1 ranks", self.build_and_run("tests/package/ranks", self.prefix))
        launcher = [
            "mpirun",
            "--allow-run-as-root",
            "--oversubscribe",
            "--mca",
            "btl",
            "self,vader",
        ]
        self.assertIn("2 ranks", self.call(*launcher, "-n", "2", self.folder / "ranks/build/ranks"))

    def test_it_serves_a_program_written_for_an_earlier_release_but_not_a_later(self) -> None:
        self.assertTrue(self.finds("0.0 REQUIRED")[0])
        found, output = self.finds("999 REQUIRED")
        self.assertFalse(found)
        self.assertIn("considered but not accepted", output)

    def test_a_missing_component_is_an_error_unless_it_is_optional(self) -> None:
        found, output = self.finds("REQUIRED COMPONENTS absent")
        self.assertFalse(found)
        self.assertIn('has no component "absent"', output)
        found, output = self.finds("REQUIRED OPTIONAL_COMPONENTS absent")
        self.assertTrue(found, output)


class StaticPackage(PackageTests):
    kind = "static"
    unneeded = ("MPI", "Eigen3", "nlohmann_json")

    def test_a_missing_dependency_is_named(self) -> None:
        report = 'message(STATUS "found: ${reprise_FOUND}, modules: [${CMAKE_MODULE_PATH}]")'
        _, output = self.finds("", *without("fmt"), then=report)
        self.assertRegex(output, r"dependency\s+fmt\s+could\s+not\s+be\s+found")
        self.assertIn("found: 0, modules: []", output)


class SharedPackage(PackageTests):
    kind = "shared"
    unneeded = (*StaticPackage.unneeded, "CUDAToolkit", "fmt", "hwy", "utf8proc", "PCRE2", "ZLIB")

    def test_each_library_is_versioned_and_exports_only_the_namespace(self) -> None:
        libraries = list(self.prefix.glob("lib*/libreprise_*.so"))
        self.assertGreaterEqual(len(libraries), 5)
        for library in libraries:
            with self.subTest(library.name):
                soname = rf"\[{library.name}\.\d+\.\d+\]"
                self.assertRegex(self.call("readelf", "--dynamic", library), soname)
                symbols = self.call("nm", "-Dj", "--defined-only", library).split()
                self.assertTrue(symbols)
                foreign = [name for name in symbols if not re.match(r"_Z[A-Z]+7reprise", name)]
                self.assertEqual(foreign, [])


class SharedBuild(Workspace):
    def test_an_emulated_program_gets_the_emulator_and_not_the_sealed_runtime(self) -> None:
        tree = self.build_reprise("shared", "custom_kernel_emulated")
        output = self.call(tree / "bin/emulated/custom_kernel", "1000")
        self.assertRegex(output, r"^cuda")


class FetchedDependency(Workspace):
    def test_is_installed_with_the_static_library(self) -> None:
        stand_in = self.copy_project("tests/package/fetched_utf8proc")
        options = [f"-DFETCHCONTENT_SOURCE_DIR_UTF8PROC={stand_in}", "-DREPRISE_BUILD_EXAMPLES=OFF"]
        tree = self.build_reprise("static", "all", *options, *without("utf8proc"))
        self.call("cmake", "--install", tree, "--prefix", "installed")
        shutil.rmtree(tree.parent)
        prefix = (self.folder / "installed").rename(self.folder / "moved elsewhere")
        output = self.build_and_run("tests/package/consumer", prefix, *without("utf8proc"))
        self.assertRegex(output, CONSUMED)


class FromAGitUrl(Workspace):
    def test_a_clone_installs_and_trains(self) -> None:
        clone = self.folder / "clone"
        self.call("git", "clone", self.copy_sources().as_uri(), clone)
        self.call("cmake", "--preset", "static", *ci_settings(), cwd=clone)
        self.build(clone / "build-static")
        self.call("cmake", "--install", clone / "build-static", "--prefix", "installed")
        shutil.rmtree(clone)
        self.assertRegex(self.call(self.folder / "installed/bin/reprise-gcn"), TRAINED)


class Subproject(Workspace):
    """examples/embed, with Reprise from a git URL."""

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.project = cls.copy_project("examples/embed")
        cls.fetched = cls.folder / "fetched"
        cls.options = [
            f"-DREPRISE_URL={cls.copy_sources().as_uri()}",
            f"-DFETCHCONTENT_BASE_DIR={cls.fetched}",
        ]
        # This also clones, so that the tree which is built can lie where ccache wants it.
        cls.untyped = cls.configure(
            cls.project, cls.folder / "untyped", *cls.options, "-UCMAKE_BUILD_TYPE"
        )
        tree = cls.fetched / "reprise-src/build"
        cls.tree = cls.configure(
            cls.project, tree, *cls.options, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        )
        cls.build(cls.tree)

    def compile_commands(self) -> dict[Path, list[str]]:
        entries = json.loads((self.tree / "compile_commands.json").read_text())
        return {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}

    def test_embed_serves(self) -> None:
        self.assertIn(SERVED, self.call(self.tree / "embed"))

    def test_builds_no_tests_examples_or_benchmarks(self) -> None:
        files = [file for file in self.compile_commands() if file.is_relative_to(self.fetched)]
        # A file is in the sources or, as a unity file, in the same folder of their build.
        folders = {file.relative_to(self.fetched).parts[1] for file in files}
        self.assertEqual(folders, {"kernels", "core", "nn", "graph", "data"})
        self.assertEqual(ctest.registered_tests(self.fetched / "reprise-build"), [])

    def test_leaks_no_flag(self) -> None:
        command = self.compile_commands()[self.project / "main.cpp"]
        flags = {word for word in command if re.match(r"-(?!I|isystem$|o$|c$)", word)}
        self.assertEqual(flags, {"-O3", "-DNDEBUG", "-std=gnu++20", "-DREPRISE_WITH_CUDA"})

    def test_leaves_the_settings_of_cmake_as_they_are(self) -> None:
        def settings(tree: Path) -> set[str]:
            cache = (tree / "CMakeCache.txt").read_text()
            # Enabling CUDA adds its own, and INTERNAL and STATIC entries are CMake's notes.
            pattern = r"^(?:CMAKE_(?!CUDA)|BUILD_|CPACK_)\w+:(?!INTERNAL|STATIC).*"
            return set(re.findall(pattern, cache, re.MULTILINE))

        bare = self.write_project("bare", "")
        self.configure(bare, bare / "build", "-UCMAKE_BUILD_TYPE")
        self.assertEqual(build_tree.read_cache(self.untyped)["CMAKE_BUILD_TYPE"], "")
        self.assertEqual(settings(self.untyped), settings(bare / "build"))

    def test_installs_nothing_unless_asked(self) -> None:
        prefix = self.folder / "installed"
        self.call("cmake", "--install", self.tree, "--prefix", prefix)
        self.assertFalse(prefix.exists())
        self.call("cmake", self.tree, "-DREPRISE_INSTALL=ON")
        self.call("cmake", "--install", self.tree, "--prefix", prefix)
        self.assertTrue(any(prefix.rglob("repriseConfig.cmake")))
        self.assertFalse(any(self.tree.glob("CPack*")))


class SubprojectWithTheEmulator(KernelWorkspace):
    def test_checks_a_custom_kernel(self) -> None:
        sources = self.copy_sources()
        project = self.copy_project("examples/custom_kernel")
        tree = self.configure(project, sources / "build", f"-DREPRISE_CHECKOUT={sources}")
        self.check_the_gate_on_the_emulator(project, tree)


del PackageTests  # Only its subclasses have a package to test.

if __name__ == "__main__":
    unittest.main()
