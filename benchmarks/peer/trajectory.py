"""CRAT-Pred in its first phase, with ready edge lists and no loop over scenes."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.workload import Workload, on

SCENES, FEWEST_TRACKS, MOVES, FUTURE, WIDTH = 32, 4, 19, 30, 128


class Interaction(nn.Module):
    """The graph network between the tracks of a scene."""

    def __init__(self) -> None:
        from torch_geometric.nn import CGConv  # Here, so that other cases' memory is without it.

        super().__init__()
        self.convs = nn.ModuleList(CGConv(WIDTH, dim=2, batch_norm=True) for _ in range(2))

    def forward(self, x: Tensor, centres: Tensor, edges: Tensor) -> Tensor:
        displacements = centres[edges[1]] - centres[edges[0]]
        for conv in self.convs:
            x = conv(x, edges, displacements).relu()
        return x


class Crat(nn.Module):
    """Attention has one query for each scene, its target's, which is all that the loss reads."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.LSTM(3, WIDTH)
        self.interaction = Interaction()
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        first, second = ([nn.Linear(WIDTH, WIDTH), nn.GroupNorm(1, WIDTH)] for _ in range(2))
        self.decoder = nn.Sequential(*first, nn.ReLU(), *second)
        self.head = nn.Linear(WIDTH, 2 * FUTURE)

    def forward(
        self,
        moves: Tensor,
        centres: Tensor,
        edges: Tensor,
        seats: Tensor,
        is_empty: Tensor,
        to_city: Tensor,
    ) -> Tensor:
        h0, c0 = torch.randn(2, 1, len(centres), WIDTH, device=moves.device)
        _, (h, _) = self.encoder(moves, (h0, c0))
        x = self.interaction(h[0].float(), centres, edges)  # Autocast may give cuDNN float16.
        scenes = F.embedding(seats, x)
        summary = self.attention(scenes[:, :1], scenes, scenes, is_empty, need_weights=False)[0][
            :, 0
        ]
        path = self.head((summary + self.decoder(summary)).relu())
        return path.view(-1, FUTURE, 2) @ to_city


def crat(device: torch.device) -> Workload:
    sizes = FEWEST_TRACKS + torch.randperm(SCENES)
    scene = torch.repeat_interleave(sizes)
    tracks, seat = len(scene), torch.arange(int(sizes.max()))
    edges = (scene[:, None] == scene).fill_diagonal_(False).nonzero().t().contiguous()
    is_empty = seat >= sizes[:, None]
    seats = ((sizes.cumsum(0) - sizes)[:, None] + seat).masked_fill(is_empty, 0)
    moves = torch.cat([torch.randn(MOVES, tracks, 2), torch.ones(MOVES, tracks, 1)], dim=2)
    to_city = torch.linalg.qr(torch.randn(SCENES, 2, 2)).Q
    inputs = on(device, moves, 20 * torch.randn(tracks, 2), edges, seats, is_empty, to_city)
    futures = on(device, torch.randn(SCENES, FUTURE, 2).cumsum(1))
    model = Crat().to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=0.01, fused=True)
    loss = partial(F.smooth_l1_loss, reduction="sum")
    return Workload(model, loss, optimizer, [(inputs, futures)])


CASES: dict[str, Callable[[torch.device], Workload]] = {"traj/crat": crat}
