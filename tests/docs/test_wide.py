"""`./dev bench wide` has a case for each op and layer that docs/api.md lists."""

import re
import unittest

from pages import ROOT
from test_api import rows

SUBJECTS = "".join(path.read_text("utf-8") for path in (ROOT / "benchmarks/wide").glob("*.cpp"))

# The headers that hold no op on tensors and no layer. A new header counts until it is named here.
NO_OPS = """
    bfloat16 device dtype dims size2d activation error fields settings kernel parallel tensor
    autograd modes parameter walk compile live nan_check memory group distributed profiler profile
    diagnosis timing tensor_files wrap eigen dlpack launch extension schedule init parameters state
    checkpoint metric_log prune sparsity receptive_field loader_options dataset collate cached
    node_dataset graph_dataset site_dataset date loader images labeled_text machine
    monitors neighbor_sampler text_file
"""
# Other names that compute nothing in a step, or only hand on to a name that has a case.
NOT_TIMED = """
    empty empty_like manual_seed Generator default_generator ValuesAndIndices kEnd SparseAlgorithm
    Reduction BatchNormInputs BatchNormOperands LstmInputs LstmResult LstmState LstmWeights
    AttentionMask Layer Identity Tanh UpdateRule ParameterUpdate ParameterGroup Displacements
    GraphBatch normalize_symmetrically Readback PadMode Interpolation Unique GruInputs GruResult
    DecoderMasks TransformerDecoder Upsample F1Average EdgeSplit
    Table TableEncoding TableColumn crop TokenBatch lstm
"""


def has_case(name, subjects):
    """A layer's case serves its function, as that of GroupNorm does group_norm."""
    layer = name.title().replace("_", "").replace("1D", "1d").replace("2D", "2d")
    return bool(re.search(rf"\b{name}(\(|\)|\{{|::|>| \w)|nn::{layer}(1d)?[({{]", subjects))


def without_case(subjects):
    code = re.sub(r'//.*|"[^"\n]*"', "", subjects)
    listed = [row.names for row in rows() if row.header.stem not in NO_OPS.split()]
    names = {name.rpartition("::")[2] for names in listed for name in names}
    return {name for name in names - set(NOT_TIMED.split()) if not has_case(name, code)}


class WideTest(unittest.TestCase):
    def test_every_public_op_and_layer_has_a_case(self):
        self.assertEqual(without_case(SUBJECTS), set(), "Add these to benchmarks/wide/.")

    def test_a_case_that_is_taken_out_is_missed(self):
        fewer = SUBJECTS.replace("cumsum(", "sum(").replace("nn::GroupNorm(", "nn::LayerNorm(")
        self.assertEqual(without_case(fewer), {"cumsum", "GroupNorm", "group_norm"})
