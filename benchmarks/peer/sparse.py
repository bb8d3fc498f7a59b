"""A constant sparse matrix times a dense one, in a form that CUDA Graphs and torch.compile take.

PyTorch's own gradient transposes the matrix in every step, and torch.compile cannot trace a sparse
tensor. So the product is a custom op on the CSR arrays of the matrix and of its transpose.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _product(x: Tensor, csr: list[Tensor], transposed: list[Tensor], short_rows: bool) -> Tensor:
    offsets, columns, values = csr
    x = x.detach().contiguous()
    if short_rows:  # One kernel where cuSPARSE takes several, but a thread walks a whole row.
        return F.embedding_bag(
            columns, x, offsets, mode="sum", per_sample_weights=values, include_last_offset=True
        )
    shape = (len(offsets) - 1, len(x))
    matrix = torch.sparse_csr_tensor(*csr, shape, device=x.device, check_invariants=False)
    y = x.new_zeros(shape[0], x.shape[1])
    return torch.addmm(y, matrix, x, beta=0, out=y)  # torch.sparse.mm would also copy the zeros.


def _empty_result(x: Tensor, csr: list[Tensor], *_: object) -> Tensor:
    return x.new_empty(csr[0].shape[0] - 1, x.shape[1])


def _save_matrix(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, csr, transposed, ctx.short_rows = inputs
    ctx.save_for_backward(*transposed, *csr)


def _gradient(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    saved = list(ctx.saved_tensors)
    return product(dy, saved[:3], saved[3:], ctx.short_rows), [None] * 3, [None] * 3, None


product = torch.library.custom_op("peer::sparse_product", _product, mutates_args=())
product.register_fake(_empty_result)
product.register_autograd(_gradient, setup_context=_save_matrix)


def _offsets(rows: Tensor, count: int) -> Tensor:
    return F.pad(torch.bincount(rows, minlength=count).cumsum(0), (1, 0)).int()


class SparseMatrix(nn.Module):
    """Calling it multiplies, in `dtype`, after dropout on the matrix's values."""

    def __init__(
        self, matrix: Tensor, dtype: torch.dtype, *, short_rows: bool = False, dropout: float = 0
    ) -> None:
        super().__init__()
        self.short_rows, self.dropout = short_rows, dropout
        entries = matrix.to_sparse_coo().coalesce()
        rows, columns = entries.indices()
        order = columns.argsort(stable=True)  # Takes the entries to the transpose's order.
        arrays = {
            "offsets": _offsets(rows, matrix.shape[0]),
            "columns": columns.int(),
            "values": entries.values().to(dtype, copy=True),
            "order": order,
            "transposed_offsets": _offsets(columns, matrix.shape[1]),
            "transposed_columns": rows[order].int(),
            "transposed_values": entries.values()[order].to(dtype),
        }
        for name, array in arrays.items():
            self.register_buffer(name, array)

    def forward(self, x: Tensor) -> Tensor:
        values, transposed_values = self.values, self.transposed_values
        if self.dropout:
            values = F.dropout(values, self.dropout)
            transposed_values = values.index_select(0, self.order)
        return self._multiply(
            x.to(values.dtype),
            [self.offsets, self.columns, values],
            [self.transposed_offsets, self.transposed_columns, transposed_values],
            self.short_rows,
        )

    def _multiply(self, *operands: Any) -> Tensor:
        return product(*operands)


class _EagerProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *matrix: Any) -> Tensor:
        ctx.matrix = matrix
        return _product(x, *matrix)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None, None]:
        csr, transposed, short_rows = ctx.matrix
        return _product(dy, transposed, csr, short_rows), None, None, None


class EagerSparseMatrix(SparseMatrix):
    """For a CPU, where embedding_bag is the fastest product and a custom op's dispatch shows."""

    def __init__(self, matrix: Tensor, dropout: float = 0) -> None:
        super().__init__(matrix, torch.float32, short_rows=True, dropout=dropout)

    def _multiply(self, *operands: Any) -> Tensor:
        return _EagerProduct.apply(*operands)
