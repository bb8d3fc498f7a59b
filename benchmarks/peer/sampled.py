"""GraphSAGE on sampled batches of a graph of 2 million nodes, beside PyTorch Geometric.

Run `python -m peer.sampled ../build/bin` from benchmarks/, with a Python that has pyg-lib.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv

from compare.tables import number, table
from peer import timing

NODES, EDGES, FEATURES, CLASSES, TRAINING_NODES = 2_000_000, 30_000_000, 100, 47, 100 * 1024
ROUNDS = 3


def write_graph(folder: Path) -> None:
    """Sources follow a power law, and a node's class shows in its features."""
    random = np.random.default_rng(0)
    sources = random.permutation(NODES)[(NODES * random.random(EDGES) ** 2).astype("int64")]
    np.save(folder / "edges.npy", np.stack([sources, random.integers(NODES, size=EDGES)]))
    x = random.standard_normal((NODES, FEATURES), "float32")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x[:, :CLASSES].argmax(1))
    np.save(folder / "train.npy", random.permutation(NODES)[:TRAINING_NODES])


def train(folder: Path, workers: int) -> None:
    """As bench_sampled does. Each layer computes only the rows that the next one reads."""
    x, y, edges, nodes = (
        torch.from_numpy(np.load(folder / f"{name}.npy")) for name in ("x", "y", "edges", "train")
    )
    loader = NeighborLoader(
        Data(x=x, y=y, edge_index=edges),
        [15, 10],
        nodes,
        batch_size=1024,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    layers = torch.nn.ModuleList([SAGEConv(FEATURES, 256), SAGEConv(256, CLASSES)])
    adam = torch.optim.Adam(layers.parameters(), 0.003, fused=True)
    for _ in range(2):
        start, busy = time.perf_counter(), 0.0
        for batch in loader:
            began, h = time.perf_counter(), batch.x
            for layer, hops in zip(layers, (2, 1), strict=True):
                rows = sum(batch.num_sampled_nodes[:hops])
                sources, targets = batch.edge_index[:, : sum(batch.num_sampled_edges[:hops])]
                offsets = torch.searchsorted(targets, torch.arange(rows + 1))
                adjacency = torch.sparse_csr_tensor(
                    offsets, sources, torch.ones(len(sources)), (rows, len(h))
                )
                h = layer((h, h[:rows]), adjacency)
                h = h.relu_() if hops == 2 else h
            loss = F.cross_entropy(h, batch.y[: batch.batch_size])
            adam.zero_grad()
            loss.backward()
            adam.step()
            busy += time.perf_counter() - began
        seconds = time.perf_counter() - start
    print(seconds, 1 - busy / seconds, loss.item())


def measure(command: list[str], environment: dict[str, str]) -> list[float]:
    """Seconds, the share spent waiting, the loss, and the peak MB of the largest process."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        assert process.stdout
        figures = [float(word) for word in process.stdout.read().split()]
        if not figures:
            sys.exit(f"{command[0]} failed.")
        return [*figures, os.wait4(process.pid, 0)[2].ru_maxrss / 1024]


def compare(programs: Path, folder: str) -> None:
    ours, peer = [str(programs / "bench_sampled"), folder], [sys.executable, "-m", "peer.sampled"]
    subprocess.run([*peer, folder, "write"], check=True)  # A child inherits its parent's peak.
    spare = str(len(os.sched_getaffinity(0)) - 1)
    sides = {
        "Reprise": (ours, {}),
        "Reprise, a core spare": (ours, {"REPRISE_THREADS": spare}),
        "PyTorch Geometric": ([*peer, folder, "0"], timing.KEEP_FREED_PAGES),
        "PyTorch Geometric, a core for a worker": (
            [*peer, folder, "1"],
            timing.KEEP_FREED_PAGES | {"OMP_NUM_THREADS": spare},
        ),
    }
    turns = [[measure(*side) for side in sides.values()] for _ in range(ROUNDS)]
    rows = [
        {
            "Side": name,
            "Epoch, s": number(seconds),
            "Waiting": f"{100 * waiting:.0f} %",
            "Last loss": f"{loss:.2f}",
            "Peak MB": number(peak),
        }
        for name, (seconds, waiting, loss, peak) in zip(sides, np.median(turns, 0), strict=True)
    ]
    print(table("", rows)[-1])


if __name__ == "__main__":
    match sys.argv[1:]:
        case [programs]:
            with tempfile.TemporaryDirectory() as scratch:
                compare(Path(programs), scratch)
        case [folder, "write"]:
            write_graph(Path(folder))
        case [folder, workers]:
            train(Path(folder), int(workers))
        case _:
            sys.exit(__doc__)
