"""runoff and NeuralHydrology evaluate each other's runs: `.ci/run --full peers`."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from neuralhydrology import nh_run
from ruamel.yaml import YAML

BASINS = [f"made_{i}" for i in range(4)]
METRICS = ["NSE", "KGE", "FHV", "FMS", "FLV", "Peak-Timing", "Missed-Peaks", "Peak-MAPE"]
SETTINGS = {
    "dynamic_inputs": ["rain", "warmth"],
    "static_attributes": ["recession", "area"],
    "target_variables": ["streamflow"],
    "clip_targets_to_zero": ["streamflow"],
    "train_start_date": "01/03/2001",
    "train_end_date": "31/12/2002",
    "validation_start_date": "01/01/2003",
    "validation_end_date": "31/12/2003",
    "test_start_date": "01/01/2004",
    "test_end_date": "31/12/2006",
    "head": "regression",
    "hidden_size": 12,
    "initial_forget_bias": 1,
    "output_dropout": 0.1,
    "seq_length": 20,
    "predict_last_n": 1,
    "optimizer": "Adam",
    "loss": "NSE",
    "learning_rate": 0.02,
    "batch_size": 64,
    "epochs": 2,
    "metrics": METRICS,
    "device": "cpu",
    "seed": 1,
    "num_workers": 0,
    "log_tensorboard": False,
    "verbose": 0,
}


def write_data(home):
    """The same basins in the generic layout and in Caravan's, with gaps in the flow."""
    random = np.random.default_rng(0)
    dates = pd.date_range("2001-01-01", "2006-12-31", name="date")
    table = pd.DataFrame(
        {"recession": [0.5, 0.6, 0.7, 0.8], "area": [40, 900, 75, 310]},
        pd.Index(BASINS, name="gauge_id"),
    )
    for series, attributes in (
        ("generic/time_series", "generic/attributes"),
        ("caravan/timeseries/netcdf/made", "caravan/attributes/made"),
    ):
        for folder in (series, attributes):
            (home / folder).mkdir(parents=True)
        table.to_csv(home / attributes / "attributes.csv")
        for basin in BASINS:
            days = pd.DataFrame({"rain": random.gamma(0.4, 8, len(dates))}, dates)
            days["warmth"] = 8 - 10 * np.cos(np.arange(len(dates)) / 58)
            days["streamflow"] = days.rain.ewm(alpha=1 - table.recession[basin]).mean()
            days["ice"] = 3 - days.warmth + random.normal(size=len(dates))
            days.loc[random.random(len(dates)) < 0.02, "streamflow"] = np.nan
            days.astype("float32").to_xarray().to_netcdf(home / series / f"{basin}.nc")
    (home / "basins.txt").write_text("\n".join(BASINS))


class BothWays(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.home = Path(scratch.name)
        write_data(self.home)

    def runoff(self, *flags):
        subprocess.run(
            [os.environ["PROGRAMS"] + "runoff", *flags], check=True, stdout=subprocess.DEVNULL
        )

    def write_config(self, name, settings):
        file = self.home / f"{name}.yml"
        YAML().dump(settings | {"experiment_name": name, "run_dir": str(self.home)}, file)
        return file

    def check_scores(self, run, ours):
        nh_run.eval_run(run, "test")
        (file,) = run.glob("test/*/test_metrics.csv")
        theirs = pd.read_csv(file, index_col="basin")
        found = pd.read_csv(ours / "test_metrics.csv", index_col="basin")
        self.assertEqual(sorted(found.columns), sorted(theirs.columns))
        pd.testing.assert_frame_equal(
            found[theirs.columns], theirs, rtol=1e-3, atol=1e-3, check_dtype=False
        )
        nse = theirs.filter(like="NSE").columns
        self.assertLess((found[nse] - theirs[nse]).abs().max().max(), 1e-4)
        self.assertGreater(theirs[nse].min().min(), 0.3)

    def check_both_ways(self, name, settings, train=nh_run.start_run):
        config = self.write_config(name, settings)
        train(config)
        (theirs,) = self.home.glob(f"{name}_*")
        ours, evaluated = self.home / f"our_{name}", self.home / f"evaluated_{name}"
        self.runoff("--run-dir", theirs, "--epochs", "0", "--output", evaluated)
        self.check_scores(theirs, evaluated)
        self.runoff("--config", config, "--output", ours)
        self.check_scores(ours, ours)
        return theirs, ours

    def settings(self, dataset, **more):
        lists = {
            f"{part}_basin_file": str(self.home / "basins.txt")
            for part in ("train", "validation", "test")
        }
        return SETTINGS | lists | {"dataset": dataset, "data_dir": str(self.home / dataset)} | more

    def test_gru_on_caravan(self):
        self.check_both_ways("gru", self.settings("caravan", model="gru"))

    def test_lstm_with_two_targets_early_stopping_and_a_plateau(self):
        monitors = {
            "validate_every": 1,
            "validate_n_random_basins": 4,
            "early_stopping": True,
            "patience_early_stopping": 1,
            "minimum_epochs_before_early_stopping": 1,
            "dynamic_learning_rate": True,
            "patience_dynamic_learning_rate": 1,
            "factor_dynamic_learning_rate": 0.5,
        }
        targets = {"target_variables": ["streamflow", "ice"], "target_loss_weights": [0.7, 0.3]}
        self.check_both_ways(
            "lstm", self.settings("generic", model="cudalstm", epochs=6, **monitors, **targets)
        )

    def test_ealstm_and_its_fine_tuning(self):
        base, _ = self.check_both_ways("ealstm", self.settings("generic", model="ealstm"))
        tuning = {"base_run_dir": str(base), "finetune_modules": ["input_gate"], "epochs": 1}
        _, tuned = self.check_both_ways("tuned", tuning, nh_run.finetune)
        before, after = (
            torch.load(base / "model_epoch002.pt"),
            torch.load(tuned / "model_epoch001.pt"),
        )
        changed = {name for name in before if not torch.equal(before[name], after[name])}
        self.assertEqual(changed, {"input_gate.weight", "input_gate.bias"})


if __name__ == "__main__":
    unittest.main()
