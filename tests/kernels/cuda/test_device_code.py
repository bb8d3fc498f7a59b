"""What the compiled kernels show without a GPU: their instructions, and what ptxas makes of them.

REPRISE_CUDA_OBJECTS lists the object files, whose PTX is uncompressed, and REPRISE_PTXAS names
the assembler.
"""

import os
import re
import subprocess
import tempfile
import unittest
from collections import defaultdict
from functools import cache
from pathlib import Path

TENSOR_CORE_ARCHITECTURE = 80
H100 = 90
MODULE = re.compile(rb"\.version [\d.]+\s+\.target sm_(\d+)[^\0]*")
FRAME = re.compile(r"Function properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill")
# CUDA's sinf and cosf keep a table on the stack, which only huge arguments use.
TRIGONOMETRIC = re.compile(r"2fn3(Sin|Cos)")

VECTOR_LOAD = r"ld\.global(\.nc)?\.(v4\.[fbu]32|v2\.[bu]64)"
VECTOR_STORE = r"st\.global\.(v4\.[fbu]32|v2\.[bu]64)"


@cache
def modules() -> list[tuple[int, str]]:
    """For each object file, the architecture and the text of its newest PTX."""
    objects = [Path(name) for name in os.environ["REPRISE_CUDA_OBJECTS"].split(os.pathsep)]
    return [
        max((int(m[1]), m[0].decode()) for m in MODULE.finditer(file.read_bytes()))
        for file in objects
    ]


@cache
def kernels_by_source() -> dict[str, dict[str, str]]:
    """The PTX of each kernel, under the .cu file that its lines come from, or else its headers."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for _, ptx in modules():
        files = {number: Path(name) for number, name in re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)}
        for entry in ptx.split(".entry ")[1:]:
            body = entry.partition("\n}\n")[0]
            used = {files[number] for number in re.findall(r"\.loc\s+(\d+)", body)}
            for file in {file for file in used if file.suffix == ".cu"} or used:
                found[file.stem][body.partition("(")[0]] = body
    return found


def kernels(source: str, name: str) -> dict[str, str]:
    """The PTX of the kernels of `source` whose mangled names match `name`."""
    bodies = kernels_by_source()[source]
    return {symbol: body for symbol, body in bodies.items() if re.search(name, symbol)}


def assemble(ptx: str, architecture: int) -> str:
    """The report of ptxas."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.ptx").write_text(ptx)
        command = [os.environ["REPRISE_PTXAS"], "-v", f"-arch=sm_{architecture}", "module.ptx"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return run.stdout + run.stderr


class DeviceCode(unittest.TestCase):
    def assert_all_have(self, source: str, name: str, *instructions: str) -> None:
        found = kernels(source, name)
        self.assertTrue(found, f"{source} has no kernel like {name}")
        for symbol, body in found.items():
            for instruction in instructions:
                self.assertTrue(re.search(instruction, body), f"{symbol} has no {instruction}")

    def test_no_kernel_spills_or_keeps_a_local_array(self) -> None:
        builds = {(each, ptx) for own, ptx in modules() for each in (own, max(own, H100))}
        for architecture, ptx in builds:
            frames = FRAME.findall(assemble(ptx, architecture))
            self.assertEqual(len(frames), ptx.count(".entry "))
            for symbol, stack_bytes, spilled_bytes in frames:
                self.assertEqual(int(spilled_bytes), 0, symbol)
                if not TRIGONOMETRIC.search(symbol):
                    self.assertEqual(int(stack_bytes), 0, symbol)

    def test_streaming_kernels_move_16_bytes_at_once(self) -> None:
        self.assert_all_have("elementwise", r"2fn(3AddIf|4Relu|4Gelu)", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("elementwise", r"", r"ld\.global\.v[24]", r"st\.global\.v[24]")
        self.assert_all_have("random", r"7dropout", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("interpreter", r"9interpret", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("update", r"6update", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("gather", r"5uint4", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("spmm", r"ILi4E", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("sddmm", r"ILi4E", VECTOR_LOAD)
        self.assert_all_have("reduce", r"^(?!.*BFloat16)", VECTOR_LOAD)
        self.assert_all_have("reduce", r"BFloat16", r"ld\.global(\.nc)?\.(v4\.[bu]16|v2\.[bu]32)")
        self.assert_all_have("layer_norm", r"ILi4E", VECTOR_LOAD, VECTOR_STORE)

    def test_products_have_their_pipeline_and_their_arithmetic(self) -> None:
        if modules()[0][0] < TENSOR_CORE_ARCHITECTURE:
            self.skipTest("this build has code for sm_75 alone")
        pipeline = [r"cp\.async\.cg.*, 16,", r"cp\.async\.wait_group", r"ld\.shared\.v4"]
        tensor_cores = [r"cvt\.rna\.tf32\.f32", r"mma\.sync\.aligned\.m16n8k8\.row\.col\.f32\.tf32"]
        self.assert_all_have("gemm_tf32", r"Tf32", *pipeline, *tensor_cores, VECTOR_STORE)
        in_pairs = [r"cvt\.rn\.bf16x2\.f32", r"mma\.sync\.aligned\.m16n8k16\.row\.col\.f32\.bf16"]
        self.assert_all_have("gemm_bf16", r"", *pipeline, *in_pairs, VECTOR_STORE)
        self.assert_all_have("gemm_fp32", r"", *pipeline, r"fma\.rn\.f32", VECTOR_STORE)
        self.assertNotIn("mma.", "".join(kernels("gemm_fp32", "").values()))

    def test_lstm_sweeps_fetch_ahead_and_move_a_cells_gates_at_once(self) -> None:
        if modules()[0][0] < TENSOR_CORE_ARCHITECTURE:
            self.skipTest("this build has code for sm_75 alone")
        self.assert_all_have("persistent", r"", r"cp\.async\.cg.*, 16,", VECTOR_STORE)
        self.assert_all_have("stepwise", r"", r"cp\.async\.cg.*, 16,", VECTOR_LOAD, VECTOR_STORE)
        self.assert_all_have("stepwise", r"Tf32Square", r"mma\.sync\.aligned\.m16n8k8")
        self.assert_all_have("stepwise", r"Bf16Square", r"mma\.sync\.aligned\.m16n8k16")

    def test_attention_uses_tensor_cores_only_under_a_lower_precision(self) -> None:
        for source in ("attention_forward", "attention_backward"):
            if modules()[0][0] < TENSOR_CORE_ARCHITECTURE:
                self.skipTest("this build has code for sm_75 alone")
            self.assert_all_have(source, r"6InTf32", r"mma\.sync\.aligned\.m16n8k8")
            self.assert_all_have(source, r"6InBf16", r"mma\.sync\.aligned\.m16n8k16")
            self.assert_all_have(source, r"Li(32|64)E", r"cp\.async\.cg.*, 16,")
            self.assertNotIn("mma.", "".join(kernels(source, r"9InFloat32").values()))

    def test_only_scatter_adds_floats_atomically(self) -> None:
        atomic = re.compile(r"(atom|red)\.\S*add\.f32")
        users = [
            source
            for source, bodies in kernels_by_source().items()
            if any(map(atomic.search, bodies.values()))
        ]
        self.assertEqual(users, ["scatter"])
