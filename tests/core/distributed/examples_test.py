"""The examples under mpirun. PROGRAMS names their folder, and MPIEXEC the launcher."""

import array
import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = Path(os.environ["PROGRAMS"])
MPIEXEC = os.environ["MPIEXEC"]

# No sample count is a multiple of the combined batch, so the last batches are uneven. Each leaves a
# sample for every rank, since the loader would otherwise move some out of the batch before.
BATCH = 12
TEXT = (
    "text --width 8 --feedforward 8 --heads 2 --layers 2 --max-length 8 --rows 59 --epochs 2"
    " --warmup-steps 4 --lr 0.02"
)
RUNOFF = "runoff --generated-basins 2 --generated-years 1 --seq-length 7 --hidden 4 --epochs 1"
CNN = "sparse_cnn --size 8 --samples 53 --momentum 0.9 --epochs 1 --pruned-epochs 2"
GIN = "gin --graphs 30 --hidden 4 --layers 2 --epochs 3"
TRAJECTORY = "trajectory --scenes 7 --epochs 2 --phase-epochs 1"
CONFIG_WITHOUT_SEED = """
{dynamic_inputs: [rain], target_variables: [flow], hidden_size: 4, seq_length: 3, predict_last_n: 1,
 loss: MSE, optimizer: Adam, learning_rate: 0.01, batch_size: 4, epochs: 1,
 train_start_date: 03/01/2001, train_end_date: 24/01/2001,
 test_start_date: 25/01/2001, test_end_date: 31/01/2001}
"""


def floats_of(path):
    """The float32 tensors of a safetensors file, by name."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: array.array("f", data[start:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def words_of(command):
    program, *flags = command.split()
    return [PROGRAMS / program, "--device", "cpu", *flags]


def launch(*words):
    return subprocess.run([MPIEXEC, *words], capture_output=True, text=True, check=False)


class Examples(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def train(self, ranks, command):
        """The weights and the results."""
        weights, results = self.folder / "weights", self.folder / "results.json"
        words = [*words_of(command), "--save", weights, "--json", results]
        done = launch("-n", str(ranks), *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stdout.count("\nmodel: "), 1, "one rank prints")
        return floats_of(weights), json.loads(results.read_text())

    def expect_ranks_to_match_one(self, command, *metrics, counts=(2, 3)):
        expected, alone = self.train(1, f"{command} --batch-size {BATCH}")
        for ranks in counts:
            weights, results = self.train(ranks, f"{command} --batch-size {BATCH // ranks}")
            self.assertEqual(results["config"]["ranks"], ranks)
            self.assertEqual(weights.keys(), expected.keys())
            for name, values in weights.items():
                errors = (abs(a - b) for a, b in zip(values, expected[name], strict=True))
                self.assertLess(max(errors), 5e-5, f"{name} on {ranks} ranks")
            for name in metrics:
                self.assertAlmostEqual(results["metrics"][name], alone["metrics"][name], delta=1e-4)

    def test_text_matches_one_rank_on_the_combined_batch(self):
        self.expect_ranks_to_match_one(f"{TEXT} --dropout 0", "last_loss", "test_accuracy")

    def test_sampled_gcn_matches_one_rank_on_the_combined_batch(self):
        command = "gcn --nodes 300 --epochs 2 --neighbors=-1,-1 --dropout 0"
        self.expect_ranks_to_match_one(command, "last_loss", "test_accuracy", counts=[2])

    def test_runoff_matches_one_rank_on_the_combined_batch(self):
        self.expect_ranks_to_match_one(f"{RUNOFF} --dropout 0", "last_loss", "median_nse")
        self.expect_ranks_to_match_one(f"{RUNOFF} --dropout 0 --loss rmse", "last_loss", counts=[2])

    def test_ranks_share_the_seed_that_a_config_leaves_to_chance(self):
        sites, config = self.folder / "sites", self.folder / "config.yml"
        sites.mkdir()
        days = (f"2001-01-{day:02},{day % 5},{day % 3}\n" for day in range(1, 32))
        (sites / "mill.csv").write_text("date,rain,flow\n" + "".join(days))
        config.write_text(CONFIG_WITHOUT_SEED)
        command = f"runoff --config {config} --data {sites}"
        expected, results = self.train(2, f"{command} --output {self.folder}/first")
        command += f" --output {self.folder}/second"
        weights, _ = self.train(2, f"{command} --seed {results['config']['seed']}")
        self.assertEqual(weights, expected)

    def test_a_pruned_cnn_matches_one_rank_on_the_combined_batch(self):
        self.expect_ranks_to_match_one(f"{CNN} --form sparse", "accuracy_after")

    def test_ranks_agree_on_what_to_regrow(self):
        _, results = self.train(2, f"{CNN} --batch-size 4 --adaptive --prune-every 5")
        self.assertGreater(results["metrics"]["regrown_weights"], 0)

    def test_one_checkpoint_resumes_a_job_bit_for_bit(self):
        for command in (f"{GIN} --batch-size 4", f"{TRAJECTORY} --batch-size 2"):
            with self.subTest(command):
                expected, _ = self.train(2, command)
                state = self.folder / command.split()[0]
                self.train(2, f"{command} --resume {state} --max-steps 3")
                self.assertEqual(
                    [file.name for file in state.glob("[!.]*")], ["checkpoint.safetensors"]
                )
                weights, _ = self.train(2, f"{command} --resume {state}")
                self.assertEqual(weights, expected)

    @contextmanager
    def training(self, flags):
        """A job of two ranks that has logged a loss, and their process ids."""
        log = self.folder / "metrics.csv"
        words = words_of(f"{GIN} --epochs 1000000 --log {self.folder} {flags}")
        telling = f'echo $$ > {self.folder}/pid$OMPI_COMM_WORLD_RANK; exec "$@"'
        command = [MPIEXEC, "-n", "2", "sh", "-c", telling, "sh", *words]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as job:
            while job.poll() is None and not (log.exists() and b"loss" in log.read_bytes()):
                time.sleep(0.05)
            yield job, [int((self.folder / f"pid{rank}").read_text()) for rank in range(2)]
        self.assertEqual(job.returncode, 1)

    def test_a_signal_to_one_rank_saves_and_stops_them_all(self):
        with self.training(f"--resume {self.folder}") as (job, ranks):
            os.kill(ranks[1], signal.SIGTERM)
            self.assertEqual(job.communicate()[1].count("stopped by SIGTERM after step"), 1)

    def test_a_rank_that_stalls_is_named_and_the_next_one_saves(self):
        weights = self.folder / "weights"
        with self.training(f"--rank-timeout 3 --save {weights}") as (job, ranks):
            os.kill(ranks[0], signal.SIGSTOP)
            errors = job.communicate()[1]
        self.assertRegex(errors, r"rank 1 has waited \d s for rank 0")
        self.assertRegex(errors, r"gave up after \d+ s of waiting for rank 0.*--rank-timeout")
        self.assertTrue(floats_of(weights))

    def test_a_signal_saves_while_another_rank_stalls(self):
        results = self.folder / "results.json"
        with self.training(f"--json {results}") as (job, ranks):
            os.kill(ranks[1], signal.SIGSTOP)
            os.kill(ranks[0], signal.SIGTERM)
            job.communicate()
        self.assertEqual(
            json.loads(results.read_text())["metrics"]["stopped_by"], "waiting for rank 1"
        )

    def test_a_rank_whose_scenes_are_all_damaged_takes_part(self):
        scenes = self.folder / "scenes"
        subprocess.run(words_of(f"trajectory --scenes 4 --write-scenes {scenes}"), check=True)
        (scenes / "2.csv").write_text("no scene\n")
        command = f"trajectory --data {scenes} --epochs 2 --phase-epochs 1 --batch-size 1"
        _, results = self.train(2, f"{command} --skip-damaged")
        self.assertEqual(results["metrics"]["scored_scenes"], 3)

    def test_a_rank_that_fails_ends_the_job_with_its_message_once(self):
        missing = self.folder / "missing.safetensors"
        healthy = words_of(GIN)
        done = launch("-n", "2", *healthy, ":", "-n", "1", *healthy, "--load", missing)
        self.assertEqual(done.returncode, 1)
        self.assertEqual(done.stderr.count(f"rank 2 has failed: {missing}"), 1, done.stderr)

    def test_the_example_without_batches_refuses_several_ranks(self):
        done = launch("-n", "2", *words_of("gcn"))
        self.assertEqual(done.returncode, 1)
        self.assertEqual(done.stderr.count("Run one process"), 1, done.stderr)


if __name__ == "__main__":
    unittest.main()
