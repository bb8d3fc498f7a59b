"""How each family of cases is measured. A measurement gives rows for compare/wide.py."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import onnxruntime
import torch
from torch import Tensor, nn

from compare.wide import Row
from peer.wide import composed, data, graphs, layers, models, ops
from peer.wide.agreement import Checked, require_same
from peer.wide.case import SIZES, Case, Draw, Function
from peer.wide.turns import IN_BF16, Reprise, Side, median_ms, side_of

OPS = ops.CASES | composed.CASES | layers.CASES | graphs.CASES
# The shares of --min-time for which each side of a case is timed.
OP_SHARE, MODEL_SHARE = 0.01, 0.25


def _rows(
    reprise: Reprise, case: Case, modes: list[str], peers: Mapping[str, Side], seconds: float
) -> Iterator[Row]:
    ours = {f"our {mode}": reprise.side(mode) for mode in modes}
    times = median_ms(reprise, ours | dict(peers), seconds)
    fastest = min(peers, key=times.__getitem__)
    shapes = " ".join("x".join(map(str, x.shape)) for x in case.inputs[:3])
    for mode in modes:
        yield Row(
            mode,
            f"{shapes} {list(case.numbers) or ''}".strip(),
            times[f"our {mode}"],
            times[fastest],
            fastest,
        )


def op_rows(reprise: Reprise, subject: str, d: Draw, seconds: float) -> Iterator[Row]:
    case = (OPS | data.CASES)[subject](d)
    checked = Checked(reprise, subject, case, d)
    forms = {f"form {i}": form for i, form in enumerate([case.run, *case.other_forms], 1)}

    def with_gradients(form: Function) -> None:
        torch.autograd.grad(form(*checked.tracked), checked.leaves, checked.upstream)

    with torch.no_grad():
        for form in case.other_forms:
            require_same(
                {"output": form(*case.inputs)}, {"output": checked.results["output"]}, case
            )
        peers = {name: side_of(partial(form, *case.inputs)) for name, form in forms.items()}
        rows = [*_rows(reprise, case, ["forward"], peers, OP_SHARE * seconds)]
    if checked.upstream is not None:
        peers = {name: side_of(partial(with_gradients, form)) for name, form in forms.items()}
        rows += _rows(reprise, case, ["gradients"], peers, OP_SHARE * seconds)
    return iter(rows)


def _training_step(model: models.Model, *, channels_last: bool, compiled: bool) -> Side:
    net, batch = copy.deepcopy(model.net).train(), model.batch
    if channels_last:
        net.to(memory_format=torch.channels_last)
        batch = batch.contiguous(memory_format=torch.channels_last)
    is_sparse = any(isinstance(each, nn.Embedding) and each.sparse for each in net.modules())
    optimizer = model.optimizer(net.parameters(), fused=not is_sparse)

    def loss(x: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=IN_BF16):
            return model.loss(net(x), targets)

    objective = torch.compile(loss, dynamic=False) if compiled else loss

    def step() -> None:
        optimizer.zero_grad()
        objective(batch, model.targets).backward()
        optimizer.step()

    step()
    return side_of(step)


def _checked_model(reprise: Reprise, subject: str, d: Draw) -> tuple[models.Model, Checked]:
    model = models.MODELS[subject](d)
    model.net.eval()
    return model, Checked(reprise, subject, model.case(), d, model.loss)


def training_rows(reprise: Reprise, subject: str, d: Draw, seconds: float) -> Iterator[Row]:
    model, _ = _checked_model(reprise, subject, d)
    has_images = model.batch.dim() == 4
    torch.compiler.reset()
    peers = {
        "eager": _training_step(model, channels_last=False, compiled=False),
        "compile": _training_step(model, channels_last=has_images, compiled=True),
    }
    if has_images:
        peers["channels-last"] = _training_step(model, channels_last=True, compiled=False)
    return _rows(reprise, model.case(), ["compiled", "eager"], peers, MODEL_SHARE * seconds)


def inference_rows(reprise: Reprise, subject: str, d: Draw, seconds: float) -> Iterator[Row]:
    model, checked = _checked_model(reprise, subject, d)
    path = d.folder / "model.onnx"
    torch.onnx.export(model.net, (model.batch,), path, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    run = partial(session.run, None, {"x": model.batch.numpy()})
    case = model.case()
    require_same(
        {"output": torch.from_numpy(run()[0])}, {"output": checked.results["output"]}, case
    )
    return _rows(
        reprise, case, ["inference"], {"ONNX Runtime": side_of(run)}, MODEL_SHARE * seconds
    )


Measure = Callable[[Reprise, str, Draw, float], Iterator[Row]]

# Each family's subjects, its sizes and its method.
FAMILIES: dict[str, tuple[list[str], tuple[str, ...], Measure]] = {
    "ops": (list(OPS), SIZES, op_rows),
    "training": (list(models.MODELS), ("large",), training_rows),
    "inference": (list(models.MODELS), ("single",), inference_rows),
    "data": (list(data.CASES), ("small", "large"), op_rows),
}
