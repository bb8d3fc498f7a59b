"""The steps' CUDA Graphs stay small. The argument is the program count_nodes."""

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


def count(*steps):
    """For each step, its nodes and those on its longest path."""
    table = subprocess.run([PROGRAM, *steps], check=True, capture_output=True, text=True).stdout
    rows = [line.split("|") for line in table.splitlines()[2:]]
    return [(int(row[2]), int(row[3])) for row in rows]


class GraphNodes(unittest.TestCase):
    def test_each_step_is_within_its_budget(self):
        for step, most in MOST_NODES.items():
            with self.subTest(step):
                [(nodes, _)] = count(step)
                self.assertLessEqual(nodes, most)

    def test_the_text_step_has_parallel_branches(self):
        [(_, longest_path)] = count("text/agnews")
        self.assertLessEqual(longest_path, 91)

    def test_a_pruned_step_has_no_more_nodes_than_the_dense_one(self):
        (dense, _), (pruned, _) = count("sparse/vgg11", "sparse/vgg11/d10")
        self.assertLessEqual(pruned, dense)


if __name__ == "__main__":
    unittest.main()
