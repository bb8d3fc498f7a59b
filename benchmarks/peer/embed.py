"""examples/embed in PyTorch: `python -m peer.embed train|eager|frozen WEIGHTS`."""

import argparse
import statistics
import time
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GROUPS, READINGS, HIDDEN = 8, 64, 128
STEPS, BATCH = 1000, 128
REQUESTS = 2000


def classifier() -> nn.Module:
    layers = OrderedDict(
        first=nn.Linear(READINGS, HIDDEN),
        first_relu=nn.ReLU(),
        second=nn.Linear(HIDDEN, HIDDEN),
        second_relu=nn.ReLU(),
        output=nn.Linear(HIDDEN, GROUPS),
    )
    return nn.Sequential(layers)


def right_answers(x: Tensor) -> Tensor:
    return x.reshape(len(x), GROUPS, -1).sum(2).argmax(1)


def train(weights: str) -> None:
    model = classifier()
    adam = torch.optim.Adam(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEPS)
    for _ in range(STEPS):
        x = torch.randn(BATCH, READINGS)
        adam.zero_grad()
        F.cross_entropy(model(x), right_answers(x)).backward()
        adam.step()
        schedule.step()
    torch.save(model.state_dict(), weights)


def serve(weights: str, *, frozen: bool) -> None:
    """Prints the lines that embed does. A request is a tensor already, and stays one."""
    model = classifier().eval()
    model.load_state_dict(torch.load(weights, weights_only=True))
    if frozen:
        model = torch.jit.freeze(torch.jit.trace(model, torch.zeros(1, READINGS)))
    with torch.inference_mode():
        model(torch.zeros(1, READINGS))
        print("ready", flush=True)

        requests = torch.randn(REQUESTS, READINGS)
        scores, microseconds = [], []
        for request in requests.split(1):
            start = time.perf_counter()
            scores.append(model(request))
            microseconds.append(1e6 * (time.perf_counter() - start))
    right = torch.cat(scores).argmax(1) == right_answers(requests)
    print(f"accuracy {right.float().mean():.4f}")
    print(f"latency {statistics.median(microseconds):.3f} us")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m peer.embed", description=__doc__)
    parser.add_argument("mode", choices=["train", "eager", "frozen"])
    parser.add_argument("weights")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # At this size a second thread only costs.
    if options.mode == "train":
        train(options.weights)
    else:
        serve(options.weights, frozen=options.mode == "frozen")


if __name__ == "__main__":
    main()
