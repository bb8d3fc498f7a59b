"""The twins of `text --pretrained` and of `gpt`, in transformers. Each prints its figures as JSON.

python -m peer.pretrained epoch MODEL PRECISION TRAIN.csv TEST.csv
python -m peer.pretrained step|token MODEL PRECISION
"""

import json
import sys
import time
from statistics import median
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
import transformers

BATCH, MAX_LENGTH, RATE = 32, 64, 1e-4
WINDOWS, CONTEXT, STEPS = 8, 128, 6
PROMPT, TOKENS = "The river rose in the night, and", 100


def make_optimizer(model: torch.nn.Module, lr: float) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, lr=lr, fused=True)


def update(model: torch.nn.Module, optimizer: torch.optim.Optimizer, loss: Any) -> None:
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
    optimizer.step()
    optimizer.zero_grad()


def epoch(folder: str, precision: str, train_file: str, test_file: str) -> dict[str, float]:
    """Batches are padded to their longest text."""
    train, test = (pd.read_csv(file, header=None) for file in (train_file, test_file))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=4)

    def batches(texts: Any, labels: Any) -> list[Any]:
        options = {"padding": True, "truncation": True, "max_length": MAX_LENGTH}
        return [
            (
                tokenizer(list(texts[i : i + BATCH]), return_tensors="pt", **options),
                torch.tensor(list(labels[i : i + BATCH])),
            )
            for i in range(0, len(texts), BATCH)
        ]

    shuffled = train.sample(frac=1, random_state=0)
    training = batches(shuffled[0], shuffled[1])
    optimizer = make_optimizer(model.train(), RATE)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, len(training) // 10, len(training)
    )
    start = time.perf_counter()
    for inputs, labels in training:
        with torch.autocast("cpu", enabled=precision == "bf16"):
            loss = F.cross_entropy(model(**inputs).logits, labels)
        update(model, optimizer, loss)
        schedule.step()
    seconds = time.perf_counter() - start
    with torch.inference_mode():
        testing = batches(test[1] + " " + test[2], test[0] - 1)
        right = sum((model.eval()(**x).logits.argmax(1) == y).sum().item() for x, y in testing)
    return {"seconds": seconds, "accuracy": right / len(test)}


def step(folder: str, precision: str) -> dict[str, float]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).train()
    optimizer = make_optimizer(model, 5e-5)
    times = []
    for windows in torch.randint(model.config.vocab_size, (STEPS, WINDOWS, CONTEXT + 1)):
        start = time.perf_counter()
        with torch.autocast("cpu", enabled=precision == "bf16"):
            logits = model(windows[:, :-1], use_cache=False).logits
            loss = F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
        update(model, optimizer, loss)
        times.append(time.perf_counter() - start)
    return {"ms": 1e3 * median(times[2:])}


def token(folder: str, precision: str) -> dict[str, float]:
    """A plain loop around the cache, which is quicker than `generate`."""
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()
    ids = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt").input_ids
    cache, times = None, []
    for _ in range(TOKENS):
        start = time.perf_counter()
        with torch.inference_mode():
            result = model(ids, past_key_values=cache, logits_to_keep=1)
        ids, cache = result.logits.argmax(2), result.past_key_values
        times.append(time.perf_counter() - start)
    return {"ms": 1e3 * median(times[3:])}


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
