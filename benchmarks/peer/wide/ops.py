"""The twins of benchmarks/wide/ops.cpp."""

import operator
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from peer.wide.case import Case, Cases, Draw, Function, booleans, positive, uniform_dropout

Maker = Callable[[Draw], Case]


def created(function: Function, *, is_random: bool = False) -> Maker:
    def make(d: Draw) -> Case:
        shape = d.matrix_shape()
        return Case(lambda: function(*shape), numbers=shape, is_random=is_random)

    return make


def mapped(function: Function, *fills: Function, is_random: bool = False) -> Maker:
    """On matrices of one shape."""

    def make(d: Draw) -> Case:
        shape = d.matrix_shape()
        inputs = [d.tensor(*shape, fill=fill) for fill in fills or [torch.randn]]
        return Case(function, inputs, is_random=is_random)

    return make


def along(function: Function, fill: Function = torch.randn) -> Maker:
    def make(d: Draw) -> Case:
        dim = d.axis()
        return Case(lambda x: function(x, dim), [d.matrix(fill)], [dim])

    return make


def on_images(function: Function) -> Maker:
    return lambda d: Case(function, [d.images()])


def distinct(*shape: int) -> Tensor:
    """Without ties, which the two sides may break differently."""
    return torch.randperm(torch.Size(shape).numel()).view(shape).float()


def eye(d: Draw) -> Case:
    size = d.scaled((30, 150), (600, 1400))
    return Case(lambda: torch.eye(size), numbers=[size, size])


def dropout(d: Draw) -> Case:
    plain, uniform = partial(F.dropout, p=0.2), partial(uniform_dropout, p=0.2)
    return Case(plain, [d.matrix()], other_forms=[uniform], is_random=True)


def broadcast(function: Function, first: str, second: str) -> Maker:
    """Each operand has the rows ("r"), the columns ("c") or both."""

    def make(d: Draw) -> Case:
        rows, columns = d.matrix_shape()
        shapes = {"rc": (rows, columns), "r": (rows, 1), "c": (columns,)}
        return Case(function, [d.tensor(*shapes[first]), d.tensor(*shapes[second])])

    return make


def scale_channels(d: Draw) -> Case:
    x = d.images()
    return Case(operator.mul, [x, torch.randn(*x.shape[:2], 1, 1)])


def class_scores(d: Draw) -> Tensor:
    return d.tensor(d.batch((30, 600), (20_000, 100_000)), d.between(3, 20))


def topk(d: Draw) -> Case:
    k = d.between(2, 16)
    return Case(lambda x: x.topk(k).values, [d.matrix(distinct)], [k])


def permute_heads(d: Draw) -> Case:
    x = d.tensor(
        d.batch((2, 6), (8, 32)),
        d.scaled((20, 60), (80, 200)),
        d.between(4, 12),
        d.choice(16, 32, 48, 64),
    )
    return Case(lambda x: x.permute(0, 2, 1, 3).contiguous(), [x])


def permute_channels(d: Draw) -> Case:
    x = d.images().contiguous().clone()
    return Case(lambda x: x.permute(0, 2, 3, 1).contiguous(), [x])


def expand(d: Draw) -> Case:
    rows, columns = d.matrix_shape()
    return Case(lambda x: x.expand(rows, columns).clone(), [torch.randn(1, columns)], [rows])


def gate(d: Draw) -> Case:
    rows, columns = d.matrix_shape()
    return Case(lambda x: operator.mul(*x.chunk(2, 1)), [d.tensor(rows, columns // 2 * 2)])


def joined(function: Function, *dims: int) -> Maker:
    def make(d: Draw) -> Case:
        (rows, columns), count, dim = d.matrix_shape(), d.between(2, 6), d.choice(*dims)
        parts = [d.tensor(rows, columns // count) for _ in range(count)]
        return Case(lambda *parts: function(parts, dim), parts, [dim])

    return make


def cat_channels(d: Draw) -> Case:
    x = d.images()
    twin = torch.randn_like(x)
    if d.convolved:
        d.convolved.append(twin)
    return Case(lambda *parts: torch.cat(parts, 1), [x, twin])


def assign(d: Draw) -> Case:
    shape = d.matrix_shape()
    return Case(Tensor.copy_, [torch.zeros(shape), d.tensor(*shape)], differentiated=None)


def gather(d: Draw) -> Case:
    x, dim = d.matrix(), d.axis()
    return Case(
        lambda x, index: x.gather(dim, index), [x, torch.randint(x.size(dim), x.shape)], [dim]
    )


def index_select(dim: int) -> Maker:
    def make(d: Draw) -> Case:
        x = d.matrix()
        index = torch.randint(x.size(dim), (x.size(dim),))
        return Case(lambda x, index: x.index_select(dim, index), [x, index])

    return make


def scatter(d: Draw, *, largest: bool = False) -> Case:
    x, dim = d.matrix(distinct), d.axis()
    size = x.size(dim) // 4
    shape = (size, x.size(1)) if dim == 0 else (x.size(0), size)

    def by_element(x: Tensor, index: Tensor) -> Tensor:
        spread = index.unsqueeze(1 - dim).expand_as(x)
        if largest:
            return x.new_zeros(shape).scatter_reduce_(dim, spread, x, "amax", include_self=False)
        return x.new_zeros(shape).scatter_add_(dim, spread, x)

    def by_row(x: Tensor, index: Tensor) -> Tensor:
        return x.new_zeros(shape).index_add_(dim, index, x)

    inputs = [x + 1, torch.randint(size, (x.size(dim),))]
    return Case(by_element, inputs, [dim, size], other_forms=[] if largest else [by_row])


def one_hot(d: Draw) -> Case:
    rows, classes = d.matrix_shape()
    return Case(lambda ids: F.one_hot(ids, classes), [torch.randint(classes, (rows,))], [classes])


def matmul(d: Draw) -> Case:
    m, n, k = d.batch((5, 100), (200, 1500)), d.between(60, 1000), d.between(60, 1000)
    return Case(torch.matmul, [d.tensor(m, k), d.tensor(k, n)])


def dot(d: Draw) -> Case:
    rows, columns = d.matrix_shape()
    return Case(torch.matmul, [torch.randn(rows * columns), torch.randn(rows * columns)])


def matrix_times_vector(d: Draw) -> Case:
    x = d.matrix()
    return Case(torch.matmul, [x, torch.randn(x.size(1))])


def batched(small: tuple[int, int], large: tuple[int, int], sides: tuple[int, int]) -> Maker:
    def make(d: Draw) -> Case:
        count, (m, n, k) = d.batch(small, large), (d.between(*sides) for _ in range(3))
        return Case(torch.matmul, [d.tensor(count, m, k), d.tensor(count, k, n)])

    return make


def sparse_matmul(d: Draw) -> Case:
    size, width = d.scaled((300, 2000), (8000, 30_000)), d.batch((8, 64), (24, 128))
    rows, columns = torch.randint(size, (2, 8 * size))
    a = torch.sparse_coo_tensor(torch.stack([rows, columns]), torch.ones(8 * size), (size, size))
    csr = a.to_sparse_csr()
    return Case(
        lambda x, *_: torch.sparse.mm(csr, x, "sum"),
        [d.tensor(size, width), rows, columns],
        [size, size],
        other_forms=[lambda x, *_: csr @ x],
    )


TWO = (torch.randn, torch.randn)
ON_ANY_NUMBER = (
    "abs square exp expm1 sin cos erf sign floor ceil round relu sigmoid tanh isnan isfinite"
)

CASES: Cases = {
    "zeros": created(torch.zeros),
    "ones": created(torch.ones),
    "full": created(lambda *shape: torch.full(shape, 2.5)),
    "zeros_like": mapped(torch.zeros_like),
    "ones_like": mapped(torch.ones_like),
    "full_like": mapped(lambda x: torch.full_like(x, 2.5)),
    "arange": created(lambda rows, columns: torch.arange(rows * columns)),
    "linspace": created(lambda rows, columns: torch.linspace(-1, 2, rows * columns)),
    "eye": eye,
    "rand": created(torch.rand, is_random=True),
    "randn": created(torch.randn, is_random=True),
    "rand_like": mapped(torch.rand_like, is_random=True),
    "randn_like": mapped(torch.randn_like, is_random=True),
    "uniform": created(lambda *shape: torch.empty(shape).uniform_(-1, 3), is_random=True),
    "normal": created(lambda *shape: torch.normal(1.0, 2.0, shape), is_random=True),
    "randint": created(lambda *shape: torch.randint(1000, shape), is_random=True),
    "randperm": created(lambda rows, columns: torch.randperm(rows * columns), is_random=True),
    "dropout": dropout,
    **{name: mapped(getattr(torch, name)) for name in ON_ANY_NUMBER.split()},
    **{name: mapped(getattr(torch, name), positive) for name in ("sqrt", "rsqrt", "log", "log1p")},
    **{
        name: mapped(getattr(F, name)) for name in ("gelu", "silu", "softplus", "leaky_relu", "elu")
    },
    "clamp": mapped(lambda x: x.clamp(-0.5, 0.7)),
    "clamp_min": mapped(lambda x: x.clamp_min(-0.5)),
    "clamp_max": mapped(lambda x: x.clamp_max(0.7)),
    "pow": mapped(torch.pow, positive, torch.randn),
    "pow/cube": mapped(lambda x: x.pow(3)),
    "pow/fraction": mapped(lambda x: x.pow(0.37), positive),
    "negate": mapped(torch.neg),
    "add": mapped(torch.add, *TWO),
    "add/row": broadcast(torch.add, "rc", "c"),
    "subtract/column": broadcast(torch.sub, "rc", "r"),
    "multiply": mapped(torch.mul, *TWO),
    "multiply/channel": scale_channels,
    "multiply/outer": broadcast(torch.mul, "r", "c"),
    "multiply/number": mapped(lambda x: x * 0.3),
    "divide": mapped(torch.div, torch.randn, positive),
    "less": mapped(torch.lt, *TWO),
    "and": mapped(torch.bitwise_and, booleans, booleans),
    "maximum": mapped(torch.maximum, *TWO),
    "minimum": mapped(torch.minimum, *TWO),
    "where": mapped(torch.where, booleans, *TWO),
    "to": mapped(Tensor.float, lambda *shape: torch.randint(256, shape, dtype=torch.uint8)),
    "sum/all": mapped(torch.sum, positive),
    "sum/outer": mapped(lambda x: x.sum(0)),
    "mean/image": on_images(lambda x: x.mean((2, 3))),
    **{name: along(getattr(torch, name), positive) for name in ("sum", "mean", "var", "cumsum")},
    **{
        name: along(getattr(torch, name), distinct) for name in ("amax", "amin", "argmax", "argmin")
    },
    "stddev": along(torch.std),
    "any": along(torch.any, booleans),
    "all": along(torch.all, booleans),
    "argmax/classes": lambda d: Case(lambda x: x.argmax(1), [class_scores(d)]),
    "max": along(lambda x, dim: x.max(dim).values, distinct),
    "min": along(lambda x, dim: x.min(dim).values, distinct),
    "softmax": mapped(lambda x: x.softmax(-1)),
    "softmax/channels": on_images(lambda x: x.softmax(1)),
    "log_softmax": along(torch.log_softmax),
    "sort": along(lambda x, dim: x.sort(dim).values, distinct),
    "argsort": mapped(torch.argsort, distinct),
    "topk": topk,
    "clone": mapped(torch.clone),
    "reshape": mapped(lambda x: x.reshape(-1).clone()),
    "flatten": on_images(lambda x: x.flatten(1).clone()),
    "permute/heads": permute_heads,
    "permute/channels": permute_channels,
    "transpose": mapped(lambda x: x.mT.contiguous().clone()),
    "squeeze": mapped(lambda x: x.unsqueeze(1).squeeze(1).clone()),
    "expand": expand,
    "slice": mapped(lambda x: x[:, 1::2].clone()),
    "select": on_images(lambda x: x.select(1, 1).clone()),
    "split": gate,
    "split_with_sizes": mapped(lambda x: x.split([3, x.size(1) - 3], 1)[1].clone()),
    "cat": joined(torch.cat, 0, 1),
    "cat/channels": cat_channels,
    "stack": joined(torch.stack, 0, 1, 2),
    "pad": on_images(lambda x: F.pad(x, (1, 2, 2, 1))),
    "assign": assign,
    "gather": gather,
    "index_select": index_select(0),
    "index_select/last": index_select(1),
    "scatter": scatter,
    "scatter/max": partial(scatter, largest=True),
    "one_hot": one_hot,
    "matmul": matmul,
    "matmul/dot": dot,
    "matmul/vector": matrix_times_vector,
    "matmul/batched": batched((2, 12), (24, 128), (24, 150)),
    "matmul/tiny": batched((30, 500), (5000, 40_000), (2, 8)),
    "matmul/sparse": sparse_matmul,
}
