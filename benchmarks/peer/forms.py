"""The ways to write each case for a GPU. A short cut that Reprise takes, the peer gets too.

A form rewrites a new workload and keeps its parameters. Nothing in its step may wait for the GPU,
or it could not be captured. `python -m peer.forms_test` checks that, and the losses.
"""

from collections.abc import Callable
from functools import partial

import torch

from peer import gcn_expert, text_expert, trajectory_expert
from peer.workload import Workload

Form = Callable[[Workload], Workload]
PLAIN: dict[str, Form] = {"plain": lambda work: work}


def expert(case: str, dtype: torch.dtype) -> dict[str, Form]:
    """Empty if the case has no short cut. `dtype` is that of the matrix products."""
    if case == "gcn/large":
        forms: dict[str, Form] = {"narrow": partial(gcn_expert.on_narrow_side, dtype=dtype)}
        if dtype != torch.float32:  # cuSPARSE is not always faster on fewer bits.
            forms["narrow_float32_sums"] = partial(gcn_expert.on_narrow_side, dtype=torch.float32)
        return forms
    if case.startswith("gcn/"):
        field = partial(gcn_expert.on_receptive_field, dtype=dtype)
        return {
            "field_dense": partial(field, sparse_features=False),
            "field_sparse": partial(field, sparse_features=True),
        }
    if case == "text/agnews":
        return {"packed": partial(text_expert.packed, dtype=dtype)}
    if case == "traj/crat":
        return {"per_node": trajectory_expert.per_node}
    return {}


def to_capture(case: str, dtype: torch.dtype) -> dict[str, Form]:
    """The plain form competes too, except where it would sort a sparse matrix in every step."""
    return expert(case, dtype) | ({} if case == "gcn/large" else PLAIN)


def to_compile(case: str, dtype: torch.dtype) -> dict[str, Form]:
    """Compiling is slow, so the plain form is compiled only where there is no other."""
    return expert(case, dtype) or PLAIN
