"""The text classifier with the short cuts that examples/text takes, with attention padded."""

import math
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.text import HEADS, WIDTH
from peer.workload import Workload


class Gather(torch.autograd.Function):
    """index_select whose gradient is a gather too, by `inverse`, and so needs no atomic adds."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor, used: Tensor | None) -> Tensor:
        ctx.save_for_backward(inverse, used)
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None, None]:
        inverse, used = ctx.saved_tensors
        dx = dy.index_select(0, inverse)
        return dx if used is None else dx * used, None, None, None


class PackedText(nn.Module):
    """Only attention sees padding, and the last layer computes only each text's first token."""

    def __init__(self, plain: nn.Module, is_real: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.plain = plain
        self.texts, self.length = is_real.shape
        seats = is_real.flatten().nonzero()[:, 0]
        positions = seats % self.length
        mask = torch.zeros_like(is_real, dtype=dtype).masked_fill(~is_real, -math.inf)
        arrays = {
            "seat_of_token": seats,
            # An empty seat repeats a token. It is masked, so its gradient is zero.
            "token_of_seat": is_real.flatten().cumsum(0) - 1,
            "is_taken": is_real.reshape(-1, 1),
            "positions": positions,
            "first_tokens": (positions == 0).nonzero()[:, 0].contiguous(),
            "mask": mask[:, None, None],
        }
        for name, array in arrays.items():
            self.register_buffer(name, array)

    def _padded_heads(self, x: Tensor) -> list[Tensor]:
        """From [tokens, n * WIDTH] to n tensors of [texts, HEADS, length, WIDTH / HEADS]."""
        x = Gather.apply(x, self.token_of_seat, self.seat_of_token, None)
        parts = x.view(self.texts, self.length, -1, HEADS, WIDTH // HEADS).unbind(2)
        return [part.transpose(1, 2) for part in parts]

    def _attend(self, attention: nn.Module, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mixed = F.scaled_dot_product_attention(q, k, v, self.mask, attention.dropout)
        return mixed.transpose(1, 2).reshape(-1, WIDTH)

    def _attend_from_all(self, attention: nn.Module, x: Tensor) -> Tensor:
        qkv = self._padded_heads(F.linear(x, attention.in_proj_weight, attention.in_proj_bias))
        mixed = self._attend(attention, *qkv)
        return Gather.apply(mixed, self.seat_of_token, self.token_of_seat, self.is_taken)

    def _attend_from_first(self, attention: nn.Module, x: Tensor) -> Tensor:
        q_weight, kv_weight = attention.in_proj_weight.split([WIDTH, 2 * WIDTH])
        q_bias, kv_bias = attention.in_proj_bias.split([WIDTH, 2 * WIDTH])
        q = F.linear(x.index_select(0, self.first_tokens), q_weight, q_bias)
        k, v = self._padded_heads(F.linear(x, kv_weight, kv_bias))
        return self._attend(attention, q.view(self.texts, 1, HEADS, -1).transpose(1, 2), k, v)

    @staticmethod
    def _finish(layer: nn.Module, x: Tensor, mixed: Tensor) -> Tensor:
        x = x + layer.dropout1(layer.self_attn.out_proj(mixed))
        wide = layer.dropout(F.gelu(layer.linear1(layer.norm2(x))))
        return x + layer.dropout2(layer.linear2(wide))

    def forward(self, ids: Tensor) -> Tensor:
        plain = self.plain
        # The gradient of index_select is one scatter, which is faster than an embedding's.
        tokens = plain.token.weight.index_select(0, ids)
        x = (tokens + plain.position.index_select(0, self.positions)) / 2
        *layers, last = plain.layers
        for layer in layers:
            x = self._finish(layer, x, self._attend_from_all(layer.self_attn, layer.norm1(x)))
        mixed = self._attend_from_first(last.self_attn, last.norm1(x))
        return plain.head(self._finish(last, x.index_select(0, self.first_tokens), mixed))


def packed(work: Workload, dtype: torch.dtype) -> Workload:
    (((ids,), targets),) = work.batches
    is_real = ids != 0
    model = PackedText(work.model, is_real, dtype)
    return replace(work, model=model, batches=[((ids[is_real],), targets)])
