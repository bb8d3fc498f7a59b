"""What ./dev installs, and what it advises, on machines that lack something."""

import os
from unittest import mock

from dev import machine, packages, toolchain
from dev.shell import DevError, UsageError
from sandbox import SandboxTest


class PackagesTest(SandboxTest):
    def fake_debian(self, missing, foreign=""):
        self.fake_build_tools()
        self.allow("env")
        self.fake("apt-get")
        self.fake("dpkg", "echo amd64")
        self.fake(
            "dpkg-query",
            f'case " {missing} " in *" $3 "*) exit 1;; esac; echo installed:arm64; '
            f'case " {foreign} " in *" $3 "*) ;; *) echo installed:amd64;; esac',
        )

    def test_a_package_for_another_architecture_counts_as_missing(self):
        self.fake_debian(missing="", foreign="zlib1g-dev")
        toolchain.prepare(packages.BUILD)
        self.assertEqual(
            self.calls("apt-get")[1], "-q install -y --no-install-recommends zlib1g-dev"
        )

    def test_only_missing_packages_are_installed_after_an_update(self):
        self.fake_debian(missing="libfmt-dev libhwy-dev libgtest-dev")
        toolchain.prepare(packages.BUILD)
        install = "-q install -y --no-install-recommends libhwy-dev libfmt-dev"
        self.assertEqual(self.calls("apt-get"), ["-q update", install])
        self.assertIn("installing with apt-get: libhwy-dev libfmt-dev", self.stderr.getvalue())

    def test_a_complete_machine_is_left_alone(self):
        self.fake_debian(missing="")
        toolchain.prepare(packages.BUILD)
        self.assertEqual(self.calls("apt-get"), [])
        self.assertEqual(self.stderr.getvalue(), "")

    def test_an_ordinary_user_installs_through_sudo(self):
        self.fake_debian(missing="libfmt-dev")
        self.fake("sudo", 'exec "$@"')
        self.user_id.return_value = 1000
        toolchain.prepare(packages.BUILD)
        self.assertEqual(len(self.calls("sudo")), 2)

    def test_without_sudo_the_command_for_root_is_given(self):
        self.fake_debian(missing="libfmt-dev")
        (self.bin / "ninja").unlink()
        self.user_id.return_value = 1000
        with self.assertRaisesRegex(
            DevError, "apt-get install ninja-build libfmt-dev\n.*toolchain"
        ):
            toolchain.prepare(packages.BUILD)
        self.assertEqual(self.calls("apt-get"), [])

    def test_a_failed_installation_stops_the_command(self):
        self.fake_debian(missing="libfmt-dev")
        self.fake("apt-get", "exit 100")
        with self.assertRaisesRegex(DevError, "failed: .*apt-get -q install"):
            toolchain.prepare(packages.BUILD)

    def test_other_systems_are_told_what_is_missing(self):
        with self.assertRaisesRegex(DevError, r"package manager: g\+\+, cmake, ninja, ccache"):
            toolchain.prepare(packages.BUILD)

    def test_a_missing_ccache_is_mentioned_but_not_fatal(self):
        self.fake_build_tools()
        (self.bin / "ccache").unlink()
        toolchain.prepare(packages.BUILD)
        self.assertIn("ccache (going on without)", self.stderr.getvalue())


class ToolchainTest(SandboxTest):
    def test_an_old_compiler_gets_the_offer(self):
        self.fake_build_tools(gcc="11.4.0")
        with self.assertRaisesRegex(
            DevError, r"g\+\+ is 11.4.0, .* 12 or newer.\n`./dev toolchain`"
        ):
            toolchain.prepare(packages.BUILD)

    def test_an_old_cmake_gets_the_offer(self):
        self.fake_build_tools(cmake="3.22.1")
        with self.assertRaisesRegex(DevError, "cmake is 3.22.1, .* 3.25 or newer.\n`./dev toolc"):
            toolchain.prepare(packages.BUILD)

    def test_a_newer_compiler_beside_an_old_default_is_used(self):
        self.fake_build_tools(gcc="11.4.0")
        newer = self.fake("g++-12", "echo 12.3.0")
        self.assertEqual(toolchain.prepare(packages.BUILD), str(newer))

    def test_cxx_chooses_the_compiler(self):
        self.fake_build_tools()
        clang = self.fake("clang++", "echo Debian clang version 19.1.7")
        os.environ["CXX"] = "clang++"
        self.assertEqual(toolchain.prepare(packages.BUILD), str(clang))

    def test_a_driver_without_a_toolkit_gets_the_offer(self):
        self.fake_gpu()
        self.assertIsNone(toolchain.find_nvcc())
        self.assertRegex(self.stderr.getvalue(), r"RTX 3080\) but no CUDA toolkit.*\n`./dev toolc")

    def test_an_old_toolkit_is_passed_over_aloud(self):
        self.fake_nvcc(release="11.5")
        self.assertIsNone(toolchain.find_nvcc())
        self.assertIn("nvcc is 11.5", self.stderr.getvalue())

    def test_the_installed_toolkit_is_no_newer_than_the_driver(self):
        self.fake_gpu(cuda_version="12.4")
        self.fake("micromamba")
        toolchain.install(cuda=True)
        (call,) = self.calls("micromamba")
        self.assertIn("--override-channels --channel conda-forge", call)
        self.assertIn("cuda-version>=12,<=12.4", call.split())

    def test_a_driver_too_old_for_any_toolkit_is_refused(self):
        self.fake_gpu(cuda_version="11.8")
        self.fake("micromamba")
        with self.assertRaisesRegex(DevError, "CUDA 11.8 at most"):
            toolchain.install(cuda=True)

    def test_a_failed_installation_leaves_no_toolchain(self):
        self.allow("mkdir")
        self.fake("conda", f'mkdir -p "{toolchain.prefix()}/bin"; exit 1')
        with self.assertRaises(DevError):
            toolchain.install(cuda=False)
        self.assertFalse(toolchain.prefix().exists())

    def test_an_installed_toolchain_replaces_old_system_tools(self):
        self.fake_build_tools(gcc="9.4.0", cmake="3.16.3")
        compiler = self.fake("g++", "echo 13.4.0", folder="cache/reprise/toolchain/bin")
        self.fake("cmake", "echo cmake version 4.1.0", folder="cache/reprise/toolchain/bin")
        self.assertEqual(toolchain.prepare(packages.BUILD), str(compiler))


class JobsTest(SandboxTest):
    def test_a_container_limits_cores_and_memory(self):
        meminfo = self.write("meminfo", "MemTotal: 9000 kB\nMemAvailable: 4000 kB\n")
        self.write("cpu.max", "50000 100000\n")
        self.write("memory.max", "max\n")
        self.assertEqual(machine.cores(self.home), 1)
        self.assertEqual(machine.free_memory(meminfo, self.home), 4000 * 1024)
        self.write("memory.max", "123456\n")
        self.assertEqual(machine.free_memory(meminfo, self.home), 123456)

    def test_jobs_are_limited_by_whichever_is_scarcer(self):
        for cores, gigabytes, jobs in ((16, 7, 4), (2, 64, 2), (8, 1, 1)):
            with (
                mock.patch.object(machine, "cores", return_value=cores),
                mock.patch.object(machine, "free_memory", return_value=gigabytes * 2**30),
            ):
                self.assertEqual(machine.jobs(), jobs)

    def test_the_user_can_set_the_jobs(self):
        os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = "7"
        self.assertEqual(machine.jobs(), 7)
        os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = "many"
        self.assertRaises(UsageError, machine.jobs)
