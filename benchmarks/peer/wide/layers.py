"""The twins of benchmarks/wide/layers.cpp."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.wide.case import Case, Cases, Draw, Function, uniform_dropout
from peer.wide.ops import TWO, Maker, class_scores, mapped


def linear(d: Draw) -> Case:
    x, out = d.tensor(d.batch((4, 100), (200, 3000)), d.between(40, 1000)), d.between(40, 1000)
    return Case(nn.Linear(x.size(1), out), [x], [out])


def conv1d(d: Draw) -> Case:
    x, out, kernel = d.images(axes=1), d.between(24, 128), d.choice(3, 5, 7)
    return Case(nn.Conv1d(x.size(1), out, kernel, padding=kernel // 2), [x], [out, kernel])


def conv2d(*kernels: int, stride: int = 1, groups: int = 1, channels: int | None = None) -> Maker:
    """No groups stand for one in each channel."""

    def make(d: Draw) -> Case:
        x, kernel = d.images(channels), d.choice(*kernels)
        out = d.between(24, 160, 8) if groups else x.size(1)
        layer = nn.Conv2d(x.size(1), out, kernel, stride, kernel // 2, groups=groups or out)
        layer.to(memory_format=torch.channels_last if d.convolved else torch.contiguous_format)
        numbers = [out, kernel, stride, layer.groups]
        return Case(layer, [x], numbers, differentiated=0 if channels else 1)

    return make


def transposed(kind: Callable[..., nn.Module], axes: int) -> Maker:
    def make(d: Draw) -> Case:
        x, out, kernel = d.images(axes=axes), d.between(16, 96, 8), d.choice(2, 4)
        layer = kind(x.size(1), out, kernel, 2, kernel // 4)
        if d.convolved and axes == 2:
            layer.to(memory_format=torch.channels_last)
        return Case(layer, [x], [out, kernel, kernel // 4])

    return make


def pool(layer: Callable[[int], nn.Module], axes: int, *sizes: int) -> Maker:
    def make(d: Draw) -> Case:
        size = d.choice(*sizes)
        return Case(layer(size), [d.images(axes=axes)], [size])

    return make


def normed(layer: Callable[[int], nn.Module], draw: Callable[[Draw], Tensor]) -> Maker:
    def make(d: Draw) -> Case:
        x = draw(d)
        return Case(layer(x.size(1)), [x], [8])

    return make


def rows_or_signals(d: Draw) -> Tensor:
    """One row has no variance."""
    return d.images(axes=1) if d.size in ("single", "strided") else d.matrix()


def embedding(d: Draw) -> Case:
    rows, width = d.scaled((500, 5000), (20_000, 200_000)), d.between(16, 200)
    ids = torch.randint(rows, (d.batch((4, 30), (32, 200)), d.between(10, 100)))
    return Case(nn.Embedding(rows, width), [ids], [rows, width])


def recurrent(
    kind: type[nn.RNNBase], d: Draw, *, steps: int | None = None, bidirectional: bool = False
) -> Case:
    x = d.tensor(steps or d.between(15, 60), d.batch((2, 8), (16, 64)), d.between(20, 130))
    layer = kind(x.size(2), d.between(40, 250), bidirectional=bidirectional)
    return Case(lambda x: layer(x)[0], [x], [layer.hidden_size, bidirectional], layer)


def cell(kind: type[nn.RNNCellBase], d: Draw) -> Case:
    x = d.tensor(d.batch((2, 16), (64, 512)), d.between(20, 130))
    layer = kind(x.size(1), d.between(40, 250))
    h, c = (d.tensor(x.size(0), layer.hidden_size) for _ in range(2))
    if kind is nn.GRUCell:
        return Case(layer, [x, h])
    return Case(lambda x, *state: layer(x, state)[0], [x, h, c], module=layer)


def sequences(d: Draw) -> tuple[Tensor, int]:
    """With their number of heads."""
    heads = d.between(2, 8)
    shape = d.batch((2, 6), (6, 24)), d.between(30, 200), heads * d.choice(16, 32, 48, 64)
    return d.tensor(*shape), heads


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int, *, causal: bool = False) -> Tensor:
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)


def attention(d: Draw, *, queries: int | None = None, causal: bool = False) -> Case:
    k, heads = sequences(d)
    inputs = [torch.randn_like(k[:, :queries]), k, torch.randn_like(k)]
    return Case(partial(attend, heads=heads, causal=causal), inputs, [heads])


def grouped_attention(d: Draw) -> Case:
    k, heads = sequences(d)

    def run(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (x.unflatten(2, (-1, k.size(2) // heads)).transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True).transpose(1, 2).flatten(2)

    q = torch.randn(*k.shape[:2], 2 * k.size(2))
    return Case(run, [q, k, torch.randn_like(k)], [2 * heads])


def cached_attention(d: Draw) -> Case:
    k, heads = sequences(d)
    v = torch.randn_like(k)
    keys, values = k.contiguous().clone(), v.contiguous().clone()

    def run(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        keys[:, -1], values[:, -1] = k[:, -1], v[:, -1]
        return attend(q, keys, values, heads)

    return Case(run, [torch.randn_like(k[:, :1]), k, v], [heads], differentiated=None)


def rotary_embedding(d: Draw) -> Case:
    x, heads = sequences(d)
    half = x.size(2) // heads // 2
    angles = torch.arange(x.size(1))[:, None, None] * 10_000 ** (-torch.arange(half) / half)
    cos, sin = angles.cos(), angles.sin()

    def run(x: Tensor) -> Tensor:
        a, b = x.unflatten(2, (heads, -1)).chunk(2, 3)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], 3).flatten(2)

    return Case(run, [x], [heads])


def multihead_attention(d: Draw) -> Case:
    x, heads = sequences(d)
    layer = nn.MultiheadAttention(x.size(2), heads, batch_first=True)
    return Case(lambda x: layer(x, x, x, need_weights=False)[0], [x], [heads], layer)


def encoder_layer(d: Draw) -> Case:
    x, heads = sequences(d)
    hidden = d.choice(2, 4) * x.size(2)
    layer = nn.TransformerEncoderLayer(x.size(2), heads, hidden, 0, batch_first=True)
    return Case(layer, [x], [heads, hidden], tolerance=1e-2)


def decoder_layer(d: Draw) -> Case:
    x, heads = sequences(d)
    hidden = d.choice(2, 4) * x.size(2)
    layer = nn.TransformerDecoderLayer(x.size(2), heads, hidden, 0, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(x.size(1))
    run = partial(layer, tgt_mask=mask, tgt_is_causal=True)
    return Case(run, [x, torch.randn_like(x)], [heads, hidden], layer, tolerance=1e-2)


def against_labels(function: Function, draw: Callable[[Draw], Tensor]) -> Maker:
    def make(d: Draw) -> Case:
        scores = draw(d)
        return Case(function, [scores, torch.randint(scores.size(1), scores[:, 0].shape)])

    return make


def confusion_matrix(scores: Tensor, labels: Tensor) -> Tensor:
    classes = scores.size(1)
    cells = labels * classes + scores.argmax(1)
    return cells.bincount(minlength=classes**2).view(classes, classes)


def macro_f1(scores: Tensor, labels: Tensor) -> Tensor:
    counts = confusion_matrix(scores, labels)
    return (2 * counts.diag() / (counts.sum(0) + counts.sum(1))).nanmean()


def roc_auc(d: Draw) -> Case:
    """By ranks, without the care for ties that Reprise takes."""

    def run(scores: Tensor, labels: Tensor) -> Tensor:
        hits = labels[scores.argsort()].double()
        misses = (1 - hits).cumsum(0)
        return (hits * misses).sum() / (hits.sum() * misses[-1])

    rows = d.scaled((1000, 10_000), (100_000, 500_000))
    return Case(run, [torch.randn(rows), torch.randint(2, (rows,))], differentiated=None)


def cosine_embedding_loss(d: Draw) -> Case:
    a = d.matrix()
    signs = torch.randint(2, a.shape[:1]) * 2 - 1
    return Case(F.cosine_embedding_loss, [a, a + torch.randn_like(a), signs])


def against_target(loss: Function) -> Maker:
    def make(d: Draw) -> Case:
        x = d.matrix()
        return Case(loss, [x, torch.rand_like(x)], differentiated=1)

    return make


def weights(d: Draw) -> list[Tensor]:
    """Of a few layers."""
    width = d.scaled((30, 120), (250, 600))
    return [d.tensor(*shape) for shape in [(width, width), (width,)] * d.batch((2, 8), (2, 8))]


def with_gradients(values: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
    parameters = [value.clone() for value in values]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    return parameters


def update(kind: Callable[..., torch.optim.Optimizer], fastest: str = "fused") -> Maker:
    def make(d: Draw) -> Case:
        values = weights(d)
        gradients = [torch.randn_like(value) for value in values]
        parameters = with_gradients(values, gradients)
        optimizer = kind(parameters, lr=0.1, **{fastest: True})

        def step(*_: Tensor) -> Tensor:
            optimizer.step()
            return parameters[0]

        return Case(step, values + gradients, differentiated=None)

    return make


def clip_grad_norm(d: Draw) -> Case:
    gradients = weights(d)
    parameters = with_gradients(gradients, gradients)

    def clip(*_: Tensor) -> Tensor:
        return nn.utils.clip_grad_norm_(parameters, 1, foreach=True)

    return Case(clip, gradients, differentiated=None)


CASES: Cases = {
    "Linear": linear,
    "Conv1d": conv1d,
    "Conv2d": conv2d(3),
    "Conv2d/pointwise": conv2d(1),
    "Conv2d/strided": conv2d(3, stride=2),
    "Conv2d/stem": conv2d(3, 5, 7, stride=2, channels=3),
    "Conv2d/grouped": conv2d(3, groups=4),
    "Conv2d/depthwise": conv2d(3, groups=0),
    "Conv2d/depthwise_strided": conv2d(3, 5, stride=2, groups=0),
    "Conv2d/depthwise_wide": conv2d(5, 7, groups=0),
    "ConvTranspose1d": transposed(nn.ConvTranspose1d, 1),
    "ConvTranspose2d": transposed(nn.ConvTranspose2d, 2),
    "Dropout2d": lambda d: Case(nn.Dropout2d(0.2), [d.images()], is_random=True, tolerance=0.3),
    "InstanceNorm1d": normed(nn.InstanceNorm1d, partial(Draw.images, axes=1)),
    "InstanceNorm2d": normed(nn.InstanceNorm2d, Draw.images),
    "MaxPool1d": pool(nn.MaxPool1d, 1, 2, 3, 4),
    "MaxPool2d": pool(lambda size: nn.MaxPool2d(size, 2, (size - 1) // 2), 2, 2, 3),
    "AvgPool1d": pool(nn.AvgPool1d, 1, 2, 3, 4),
    "AvgPool2d": pool(lambda size: nn.AvgPool2d(size, 2, (size - 1) // 2), 2, 2, 3),
    "AdaptiveMaxPool1d": pool(nn.AdaptiveMaxPool1d, 1, 1, 5),
    "AdaptiveMaxPool2d": pool(nn.AdaptiveMaxPool2d, 2, 1, 3),
    "AdaptiveAvgPool1d": pool(nn.AdaptiveAvgPool1d, 1, 1, 5),
    "AdaptiveAvgPool2d": pool(nn.AdaptiveAvgPool2d, 2, 1, 3),
    "BatchNorm1d": normed(nn.BatchNorm1d, rows_or_signals),
    "BatchNorm2d": normed(nn.BatchNorm2d, Draw.images),
    "GroupNorm": normed(partial(nn.GroupNorm, 8), Draw.images),
    "LayerNorm": normed(nn.LayerNorm, Draw.matrix),
    "RmsNorm": normed(nn.RMSNorm, Draw.matrix),
    "Embedding": embedding,
    "Lstm": partial(recurrent, nn.LSTM),
    "Lstm/one_step": partial(recurrent, nn.LSTM, steps=1),
    "Lstm/bidirectional": partial(recurrent, nn.LSTM, bidirectional=True),
    "Gru": partial(recurrent, nn.GRU),
    "Gru/bidirectional": partial(recurrent, nn.GRU, bidirectional=True),
    "GruCell": partial(cell, nn.GRUCell),
    "LstmCell": partial(cell, nn.LSTMCell),
    "attention/grouped": grouped_attention,
    "KeyValueCache": cached_attention,
    "rotary_embedding": rotary_embedding,
    "attention": attention,
    "attention/one_query": partial(attention, queries=1),
    "attention/causal": partial(attention, causal=True),
    "MultiheadAttention": multihead_attention,
    "TransformerEncoderLayer": encoder_layer,
    "TransformerDecoderLayer": decoder_layer,
    "dropout_add": mapped(lambda x, rest: uniform_dropout(x, 0.2) + rest, *TWO, is_random=True),
    "gelu_dropout": mapped(lambda x: uniform_dropout(F.gelu(x), 0.2), is_random=True),
    "gelu_tanh": mapped(partial(F.gelu, approximate="tanh")),
    "cross_entropy": against_labels(F.cross_entropy, Draw.matrix),
    "cross_entropy/classes": against_labels(F.cross_entropy, class_scores),
    "cross_entropy/smoothed": against_labels(
        partial(F.cross_entropy, label_smoothing=0.1), Draw.matrix
    ),
    "cross_entropy/pixels": against_labels(F.cross_entropy, Draw.images),
    "cross_entropy/probabilities": against_target(F.cross_entropy),
    "nll_loss": against_labels(F.nll_loss, Draw.matrix),
    "huber_loss": against_target(F.huber_loss),
    "kl_div": against_target(partial(F.kl_div, reduction="batchmean")),
    "cosine_embedding_loss": cosine_embedding_loss,
    "accuracy": against_labels(lambda x, y: (x.argmax(1) == y).float().mean(), class_scores),
    "confusion_matrix": against_labels(confusion_matrix, class_scores),
    "f1_score": against_labels(macro_f1, class_scores),
    "roc_auc": roc_auc,
    "RmsProp": update(torch.optim.RMSprop, "foreach"),
    "Adagrad": update(torch.optim.Adagrad),
    "mse_loss": against_target(F.mse_loss),
    "l1_loss": against_target(F.l1_loss),
    "smooth_l1_loss": against_target(F.smooth_l1_loss),
    "binary_cross_entropy_with_logits": against_target(F.binary_cross_entropy_with_logits),
    "Sgd": update(torch.optim.SGD),
    "Adam": update(torch.optim.Adam),
    "AdamW": update(torch.optim.AdamW),
    "clip_grad_norm": clip_grad_norm,
}
