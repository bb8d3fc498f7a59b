"""The twins of benchmarks/wide/data.cpp: the libraries that a PyTorch user reads files with."""

import os
import string
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import tokenizers
import torch
import torch.nn.functional as F
import torchvision.transforms.v2
from torch import Tensor
from torch_geometric.io import read_tu_data

from peer.wide.case import Case, Cases, Draw
from peer.wide.ops import Maker


def table(d: Draw) -> Case:
    path, columns = d.folder / "table.csv", d.between(4, 40)
    values = torch.randn(d.scaled((2000, 20_000), (300_000, 900_000)) // columns, columns)
    pd.DataFrame(values.numpy()).add_prefix("c").to_csv(path, index=False, float_format="%.5f")
    return Case(lambda: torch.tensor(pd.read_csv(path, dtype="float32").to_numpy()))


def encoded_table(d: Draw) -> Case:
    path, rows = d.folder / "table.csv", d.scaled((200, 2000), (30_000, 90_000))
    frame = pd.DataFrame(torch.randn(rows, d.between(4, 20)).numpy()).add_prefix("c")
    frame["city"] = d.random.choices(["Bergen", "Oslo", "Tromso"], k=rows)
    frame.to_csv(path, index=False, float_format="%.5f")

    def read() -> Tensor:
        numbers = pd.read_csv(path)
        cities = pd.get_dummies(numbers.pop("city")).to_numpy("float32")
        x = torch.from_numpy(numbers.to_numpy("float32"))
        return torch.cat([(x - x.mean(0)) / x.std(0, correction=0), torch.from_numpy(cities)], 1)

    return Case(read)


def write_texts(d: Draw) -> list[str]:
    """Also writes a vocabulary that has half of their words, so that the others are split."""
    letters = string.ascii_lowercase
    words = ["".join(d.random.choices(letters, k=d.between(2, 10))) for _ in range(6000)]
    pieces = [*letters, *(f"##{letter}" for letter in letters), ",", ".", *words[::2]]
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    (d.folder / "vocab.txt").write_text("\n".join(dict.fromkeys(special + pieces)) + "\n")

    def clause() -> str:
        return " ".join(d.random.choices(words, k=d.between(4, 30)))

    texts = [f"{clause()}, {clause()}." for _ in range(d.scaled((100, 500), (4000, 9000)))]
    labels = [d.choice(0, 1, 2, 3) for _ in texts]
    pd.DataFrame({"label": labels, "text": texts}).to_csv(d.folder / "texts.csv", index=False)
    return texts


def labeled_text(d: Draw) -> Case:
    write_texts(d)
    return Case(lambda: torch.tensor(pd.read_csv(d.folder / "texts.csv")["label"].to_numpy()))


def tokenizer(d: Draw) -> Case:
    texts = write_texts(d)
    tokens = (d.folder / "vocab.txt").read_text().split()
    bert = tokenizers.Tokenizer(tokenizers.models.WordPiece({t: i for i, t in enumerate(tokens)}))
    bert.normalizer = tokenizers.normalizers.BertNormalizer()
    bert.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    if not hasattr(bert, "compile"):  # Before tokenizers 1.0, as on conda-forge.
        os.environ["RAYON_NUM_THREADS"] = str(torch.get_num_threads())
        batch = partial(bert.encode_batch_fast, texts, add_special_tokens=False)
        return Case(lambda: torch.tensor([token for each in batch() for token in each.ids]))
    tokenizers.set_max_threads(torch.get_num_threads())
    encoder = bert.compile()

    def encode() -> Tensor:
        encodings = encoder.encode_batch(texts, add_special_tokens=False)
        return torch.from_numpy(
            np.concatenate([np.from_dlpack(each.ids_dlpack) for each in encodings])
        )

    return Case(encode)


def tu_dataset(d: Draw) -> Case:
    sizes = [d.between(10, 40) for _ in range(d.scaled((30, 200), (1000, 3000)))]
    graph_of = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    chain = np.flatnonzero(graph_of[:-1] == graph_of[1:]) + 1
    parts = {
        "A": np.stack([chain, chain + 1, chain + 1, chain], 1).reshape(-1, 2),
        "graph_indicator": graph_of,
        "graph_labels": np.arange(len(sizes)) % 2,
        "node_labels": np.arange(len(graph_of)) % 7,
    }
    for name, values in parts.items():
        np.savetxt(d.folder / f"SET_{name}.txt", values, "%d", ", ")

    def edges_of_each() -> Tensor:
        _, starts, _ = read_tu_data(str(d.folder), "SET")
        return starts["edge_index"].diff()

    return Case(edges_of_each)


def images(suffix: str, write: Callable[[Tensor, str], None]) -> Maker:
    def make(d: Draw) -> Case:
        count, batch, size = d.between(40, 80), d.between(8, 24), d.scaled((32, 64), (160, 224))
        paths = sorted(d.folder / f"images/class{i % 2}/{i:03}.{suffix}" for i in range(count))
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            shape = [d.between(size, 2 * size) for _ in range(2)]
            smooth = F.interpolate(torch.rand(1, 3, 12, 12), shape, mode="bilinear")[0]
            write((240 * smooth + 15 * torch.rand_like(smooth)).byte(), str(path))

        def load(path: Path) -> Tensor:
            pixels = torchvision.io.decode_image(str(path))
            return torchvision.transforms.v2.functional.resize(pixels, [size, size])

        def epoch() -> Tensor:
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                batches = torch.stack(list(pool.map(load, paths))).split(batch)
            return torch.cat([(x / 255).mean((1, 2, 3)) for x in batches])

        return Case(epoch, numbers=[size, batch], tolerance=1e-2)

    return make


def one_image(d: Draw) -> Case:
    path, size = str(d.folder / "image.jpg"), d.scaled((32, 64), (160, 256))
    shape = [d.between(size, 3 * size) for _ in range(2)]
    smooth = F.interpolate(torch.rand(1, 3, 12, 12), shape, mode="bilinear")[0]
    torchvision.io.write_jpeg((255 * smooth).byte(), path, 90)
    v2 = torchvision.transforms.v2.functional

    def read() -> Tensor:
        image = v2.center_crop(v2.resize(torchvision.io.decode_image(path), [size]), [size - 8])
        return v2.normalize(image / 255, [0.5], [0.25])

    return Case(read, numbers=[size, size - 8], tolerance=2e-2)


def loader(d: Draw) -> Case:
    """Indexes the tensors with a batch of rows at once, which is far faster than a DataLoader."""
    rows, batch = d.scaled((2000, 9000), (30_000, 90_000)), d.scaled((8, 64), (100, 1000))

    def epoch(x: Tensor, y: Tensor) -> Tensor:
        batches = (
            (x.index_select(0, i), y.index_select(0, i)) for i in torch.randperm(rows).split(batch)
        )
        return torch.cat([labels for _, labels in batches]).sum()

    inputs = [torch.randn(rows, d.between(16, 200)), torch.randint(10, (rows,))]
    return Case(epoch, inputs, [batch], differentiated=None)


def tensor_file(
    name: str, save: Callable[[Tensor, Path], Any], load: Callable[[Path], Tensor]
) -> Maker:
    def make(d: Draw) -> Case:
        save(torch.rand(d.scaled((100, 1000), (5000, 20_000)), 1000), d.folder / name)
        return Case(lambda: load(d.folder / name).sum(0))

    return make


CASES: Cases = {
    "CsvReader": table,
    "read_labeled_text": labeled_text,
    "Tokenizer": tokenizer,
    "read_tu_dataset": tu_dataset,
    "read_images/jpeg": images("jpg", partial(torchvision.io.write_jpeg, quality=90)),
    "read_images/png": images("png", torchvision.io.write_png),
    "read_table": encoded_table,
    "read_image": one_image,
    "Loader": loader,
    "load_tensors": tensor_file(
        "x.safetensors",
        lambda x, path: safetensors.torch.save_file({"x": x}, path),
        lambda path: safetensors.torch.load_file(path)["x"],
    ),
    "load_tensors/pytorch": tensor_file(
        "x.pt", lambda x, path: torch.save({"x": x}, path), lambda path: torch.load(path)["x"]
    ),
    "load_npy": tensor_file(
        "x.npy",
        lambda x, path: np.save(path, x.numpy()),
        lambda path: torch.from_numpy(np.load(path)),
    ),
}
