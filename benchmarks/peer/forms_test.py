"""Checks the experts' forms on a CPU: `python -m peer.forms_test`, with the peer's Python."""

import unittest
from functools import partial
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from peer import cpu_expert, forms, gcn, steps, text
from peer.workload import Workload

CASES = ("gcn/h16", "gcn/large", "text/agnews", "traj/crat")
SMALLER = (
    mock.patch.multiple(gcn, LARGE_NODES=500, LARGE_EDGES=4000, LARGE_LABELS=300),
    mock.patch.multiple(text, VOCABULARY=100, LAYERS=2, LENGTHS=[3, 8, 5]),
)


class RefuseToWait(TorchDispatchMode):
    """Raises at an op whose values the host must see, which would break a capture."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = bool(
                {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*op.tags}
            )
        if waits:
            raise AssertionError(f"{op} would wait for the GPU")
        return op(*args, **(kwargs or {}))


def build(case: str) -> Workload:
    torch.manual_seed(0)
    work = steps.CASES[case](torch.device("cpu"))
    for module in work.model.modules():
        if isinstance(module, nn.MultiheadAttention):
            module.dropout = 0.0
    return work


def loss_and_gradient_norms(work: Workload) -> torch.Tensor:
    """Without dropout. Norms, because a form may transpose or pad a weight."""
    torch.manual_seed(1)
    with mock.patch.object(F, "dropout", lambda x, *_, **__: x):
        loss = work.objective(*work.batches[0])
    loss.backward()
    norms = [p.grad.norm() for group in work.optimizer.param_groups for p in group["params"]]
    return torch.stack([loss.detach(), *norms])


class FormsTest(unittest.TestCase):
    def setUp(self) -> None:
        for patch in SMALLER:
            patch.start()
            self.addCleanup(patch.stop)

    def test_an_expert_form_has_the_plain_loss_and_gradients(self) -> None:
        for case in CASES:
            expected = loss_and_gradient_norms(build(case))
            tuned = {"tuned": partial(cpu_expert.rewrite, case)}
            for name, form in (forms.expert(case, torch.float32) | tuned).items():
                with self.subTest(case=case, form=name):
                    actual = loss_and_gradient_norms(form(build(case)))
                    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)

    def test_no_captured_form_waits_for_the_gpu(self) -> None:
        for case in CASES:
            for name, form in forms.to_capture(case, torch.float32).items():
                work = form(build(case))
                with self.subTest(case=case, form=name), RefuseToWait():
                    work.objective(*work.batches[0]).backward()


if __name__ == "__main__":
    unittest.main()
