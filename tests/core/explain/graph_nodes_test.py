"""The steps' CUDA Graphs stay small. The argument is the program count_nodes."""

import os
import subprocess
import sys
import unittest

PROGRAM = sys.argv.pop()
MOST_NODES = {
    "lstm/h64": 30,
    "text/agnews": 140,
    "traj/crat": 120,
    "sparse/resnet18": 170,
    "user/gru": 900,
}
# What each step's kernels state that they move in float32, in the release 0.1.
RELEASED_MB = {"text/agnews": 1106, "sparse/resnet18": 1724}


def count(*steps, precision="tf32"):
    """For each step, its nodes, those on its longest path, and its MB."""
    table = subprocess.run(
        [PROGRAM, *steps],
        env=os.environ | {"REPRISE_PRECISION": precision},
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    return [[int(cell) for cell in line.split("|")[2:5]] for line in table.splitlines()[2:]]


class GraphNodes(unittest.TestCase):
    def test_each_step_is_within_its_budget(self):
        for step, most in MOST_NODES.items():
            with self.subTest(step):
                [(nodes, _, _)] = count(step)
                self.assertLessEqual(nodes, most)

    def test_the_text_step_has_parallel_branches(self):
        [(_, longest_path, _)] = count("text/agnews")
        self.assertLessEqual(longest_path, 90)

    def test_bfloat16_moves_fewer_bytes_in_as_few_nodes(self):
        for step, share in {"text/agnews": 0.65, "sparse/resnet18": 0.6}.items():
            with self.subTest(step):
                [(nodes, _, megabytes)] = count(step, precision="bf16")
                self.assertLessEqual(nodes, MOST_NODES[step])
                self.assertLessEqual(megabytes, share * RELEASED_MB[step])

    def test_a_pruned_step_has_no_more_nodes_than_the_dense_one(self):
        (dense, _, _), (pruned, _, _) = count("sparse/vgg11", "sparse/vgg11/d10")
        self.assertLessEqual(pruned, dense)


if __name__ == "__main__":
    unittest.main()
