"""The twins of benchmarks/wide/composed.cpp."""

from functools import partial

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import Tensor

from peer.wide.case import Case, Cases, Draw, Function, booleans, positive
from peer.wide.ops import TWO, Maker, along, mapped, on_images


def einsum(d: Draw) -> Case:
    batch, width = d.batch((2, 12), (24, 128)), d.between(24, 150)
    operands = [d.tensor(batch, d.between(24, 150), width) for _ in range(2)]
    return Case(partial(torch.einsum, "bqh,bkh->bqk"), operands)


def near_one(*shape: int) -> Tensor:
    return 1 + 0.01 * torch.randn(*shape)


def repeats(*shape: int) -> Tensor:
    return torch.randint(1000, shape)


def cdist(d: Draw) -> Case:
    rows, others = d.batch((30, 150), (500, 1500)), d.scaled((30, 150), (500, 1500))
    width = d.between(8, 128)
    return Case(torch.cdist, [d.tensor(rows, width), d.tensor(others, width)])


def multinomial(d: Draw) -> Case:
    """One row's one draw has no spread to compare."""
    weights = d.tensor(d.scaled((200, 400), (400, 1000)), d.scaled((20, 80), (500, 2000))).abs()
    return Case(lambda x: torch.multinomial(x, 1), [weights], is_random=True)


def slice_scatter(d: Draw) -> Case:
    x = d.matrix()
    source = torch.randn(x.size(0), x.size(1) // 3)
    return Case(lambda x, y: x.slice_scatter(y, 1, 0, y.size(1)), [x, source])


def select_scatter(d: Draw) -> Case:
    x = d.matrix()
    return Case(lambda x, y: x.select_scatter(y, 1, 2), [x, torch.randn(x.size(0))])


def at_indices(function: Function) -> Maker:
    def make(d: Draw) -> Case:
        x, dim = d.matrix(), int(d.size == "single")
        index = torch.randperm(x.size(dim))[: x.size(dim) // 3]
        inputs = [x, torch.randn_like(x.index_select(dim, index)), index]
        return Case(lambda x, y, index: function(x, dim, index, y), inputs, [dim])

    return make


def two_layers(function: Function) -> Maker:
    def make(d: Draw) -> Case:
        width = d.between(32, 200)
        x = d.tensor(d.batch((8, 100), (500, 3000)), width)
        weights = [torch.randn(width, width) / width**0.5 for _ in range(2)]
        return Case(function, [x, *weights])

    return make


def penalty(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    with torch.enable_grad():
        x = x if x.requires_grad else x.detach().requires_grad_()
        score = ((x @ first).tanh() @ second).tanh().sum()
        return torch.autograd.grad(score, x, create_graph=True)[0].square()


def recomputed(*operands: Tensor) -> Tensor:
    def block(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return (x @ first).tanh() @ second

    return torch.utils.checkpoint.checkpoint(block, *operands, use_reentrant=False)


CASES: Cases = {
    "einsum": einsum,
    "flip": along(torch.Tensor.flip),
    "roll": along(lambda x, dim: x.roll(3, dim)),
    "repeat": mapped(lambda x: x.repeat(2, 2)),
    "tril": mapped(torch.tril),
    "triu": mapped(lambda x: x.triu(1)),
    "logsumexp": along(torch.logsumexp),
    "prod": along(torch.prod, near_one),
    "norm": along(lambda x, dim: torch.linalg.vector_norm(x, dim=dim)),
    "normalize": along(lambda x, dim: F.normalize(x, dim=dim)),
    "cosine_similarity": mapped(F.cosine_similarity, *TWO),
    "cdist": cdist,
    "masked_fill": mapped(lambda x, mask: x.masked_fill(mask, 2), torch.randn, booleans),
    "remainder": mapped(lambda x: x.remainder(0.7)),
    "atan2": mapped(torch.atan2, torch.randn, positive),
    "multinomial": multinomial,
    "slice_scatter": slice_scatter,
    "select_scatter": select_scatter,
    "index_copy": at_indices(torch.index_copy),
    "index_add": at_indices(torch.index_add),
    "nonzero": mapped(torch.nonzero, booleans),
    "masked_select": mapped(torch.masked_select, torch.randn, booleans),
    "unique": mapped(torch.unique, repeats),
    "unique_all": mapped(lambda x: x.unique(return_inverse=True, return_counts=True)[1], repeats),
    **{
        f"interpolate/{mode}": on_images(partial(F.interpolate, scale_factor=2, mode=mode))
        for mode in ("nearest", "bilinear", "bicubic")
    },
    **{
        f"pad/{mode}": on_images(partial(F.pad, pad=(1, 2, 2, 1), mode=mode))
        for mode in ("reflect", "replicate")
    },
    "create_graph": two_layers(penalty),
    "checkpoint": two_layers(recomputed),
}
