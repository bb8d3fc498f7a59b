"""For the usual mistakes, the compiler's first error is a sentence of ours.

Usage: compile_errors_test.py COMPILER FLAG...
"""

import subprocess
import sys
import unittest

COMMAND = [*sys.argv[1:], "-std=c++20", "-fsyntax-only", "-xc++", "-"]
PREAMBLE = """
#include <reprise/nn/linear.h>
#include <reprise/nn/optimizer.h>
#include <reprise/nn/sequential.h>
using namespace reprise;
struct Unlisted { nn::Linear fc; };
struct Listed { nn::Linear fc; REPRISE_FIELDS(fc) };
struct Changing { Tensor operator()(const Tensor& x) { return x; } };
void mistake(Unlisted& unlisted, Listed& listed) {
"""


def first_error(statement):
    source = PREAMBLE + statement + "}"
    result = subprocess.run(COMMAND, input=source, capture_output=True, text=True, check=False)
    return next((line for line in result.stderr.splitlines() if "error" in line), "")


class FirstErrorTest(unittest.TestCase):
    def test_a_model_without_its_fields(self):
        self.assertIn("Add REPRISE_FIELDS", first_error("nn::Adam adam(unlisted);"))

    def test_a_layer_whose_call_is_not_const(self):
        self.assertIn("must be const", first_error("nn::Sequential model{Changing{}};"))

    def test_a_copy_of_a_model(self):
        self.assertIn("cannot be copied", first_error("Listed copy = listed;"))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
