"""NeuralHydrology's own training step, on a batch that is ready. It prints its time as JSON.

python -m peer.hydrology CONFIG.yml
"""

import json
import sys
import time
from pathlib import Path
from statistics import median

import torch
from neuralhydrology.modelzoo import get_model
from neuralhydrology.training import get_loss_obj, get_optimizer
from neuralhydrology.utils.config import Config

STEPS = 12


def step_ms(config: Config) -> float:
    model, loss_of = get_model(config).train(), get_loss_obj(config)
    optimizer = get_optimizer(model, config)
    shape = (config.batch_size, config.seq_length, 1)
    batch = {
        "x_d": {name: torch.randn(shape) for name in config.dynamic_inputs},
        "x_s": torch.randn(config.batch_size, len(config.static_attributes)),
        "y": torch.randn(shape),
        "per_basin_target_stds": torch.ones(config.batch_size, 1, 1),
    }
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        loss, _ = loss_of(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config.clip_gradient_norm)
        optimizer.step()
        times.append(time.perf_counter() - start)
    return 1e3 * median(times[2:])


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # As in Reprise. Gradients fade into them over a year of days.
    print(json.dumps({"ms": step_ms(Config(Path(sys.argv[1])))}))
