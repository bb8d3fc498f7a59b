"""Hands a case to Reprise, and checks that both sides compute the same."""

import math
from collections.abc import Iterable

import safetensors.torch
import torch
from torch import Tensor, nn

from peer.wide.case import Case, Draw, Function
from peer.wide.turns import IN_BF16, Reprise

# Of a norm. Rounding also flips some ReLUs, and with them whole terms of a gradient.
BF16_TOLERANCE = 0.15


class DisagreementError(Exception):
    """The two sides' results differ."""


def _words(numbers: Iterable[int]) -> str:
    return " ".join(str(int(number)) for number in numbers)


def _require_close(name: str, ours: Tensor, theirs: Tensor, tolerance: float, floor: float) -> None:
    if ours.shape != theirs.shape:
        raise DisagreementError(
            f"{name} is {list(ours.shape)}, and the peer's {list(theirs.shape)}"
        )
    size = theirs.double().norm().item() + floor
    if not (error := (ours.double() - theirs.double()).norm().item()) <= tolerance * size:
        raise DisagreementError(f"{name} is {error:.3g} from the peer's, whose norm is {size:.3g}")


def require_same(
    ours: dict[str, Tensor],
    theirs: dict[str, Tensor],
    case: Case,
    leeways: dict[str, float] | None = None,
) -> None:
    if case.is_random:
        a, b = ours["output"].double(), theirs["output"].double()
        moments = [torch.stack([x.mean(), x.std()]) for x in (a, b)]
        tolerance = max(case.tolerance, 12 / math.sqrt(b.numel()))
        _require_close("the mean and spread", moments[0], moments[1], tolerance, 0)
        return
    # The gradient of a bias before a norm is rounding alone, so it is judged by the others' size.
    floor = 0.01 * max((x.norm().item() for name, x in theirs.items() if "." in name), default=0)
    for name, x in theirs.items():
        tolerance = (BF16_TOLERANCE if IN_BF16 else case.tolerance) + (leeways or {}).get(name, 0)
        _require_close(name, ours[name], x, tolerance, floor if "." in name else 0)


class Checked:
    """A case that Reprise has loaded, and on whose results and gradients the two sides agree."""

    def __init__(
        self, reprise: Reprise, subject: str, case: Case, draw: Draw, loss: Function | None = None
    ) -> None:
        module = case.module or (case.run if isinstance(case.run, nn.Module) else nn.Identity())
        given = {f"input.{i}": x for i, x in enumerate(case.inputs)}
        about = {
            name: "convolved" if any(x is y for y in draw.convolved) else _words(x.stride())
            for name, x in given.items()
        }
        given |= {f"weight.{name}": x for name, x in module.state_dict().items()}
        given = {name: x.clone(memory_format=torch.contiguous_format) for name, x in given.items()}

        tracked = [
            i
            for i, x in enumerate(case.inputs[: case.differentiated or 0])
            if x.is_floating_point()
        ]
        self.tracked = [x.detach().requires_grad_(i in tracked) for i, x in enumerate(case.inputs)]
        leaves = {f"input.{i}": self.tracked[i] for i in tracked}
        leaves |= {f"weight.{name}": x for name, x in module.named_parameters()}
        self.leaves = list(leaves.values())

        output = case.run(*self.tracked)
        self.results = {"output": output.detach()}
        if loss:
            self.results["loss"] = loss(output.detach(), case.inputs[1])
        self.upstream = torch.randn_like(output) if output.requires_grad else None
        if self.upstream is not None:
            given["upstream"] = self.upstream.contiguous()
            gradients = torch.autograd.grad(output, self.leaves, self.upstream)
            self.results |= {name: x.to_dense() for name, x in zip(leaves, gradients, strict=True)}

        about |= {"subject": subject, "numbers": _words(case.numbers), "tracked": _words(tracked)}
        safetensors.torch.save_file(given, draw.folder / "case.safetensors", about)
        reprise.ask(f"load {draw.folder}")
        ours = safetensors.torch.load_file(draw.folder / "result.safetensors")
        require_same(ours, self.results, case, self._autocast_errors(case, list(leaves)))

    def _autocast_errors(self, case: Case, names: list[str]) -> dict[str, float]:
        """How far each of PyTorch's own gradients moves in bfloat16: in a deep CNN, by half."""
        if not IN_BF16 or self.upstream is None:
            return {}
        with torch.autocast("cpu", torch.bfloat16):
            output = case.run(*self.tracked)
        rough = torch.autograd.grad(output.float(), self.leaves, self.upstream)
        return {
            name: float((x.to_dense() - self.results[name]).norm() / self.results[name].norm())
            for name, x in zip(names, rough, strict=True)
            if self.results[name].any()
        }
