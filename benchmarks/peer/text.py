"""Text classification, at the sizes of Burn's AG News example."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.workload import Workload, on, zipf

VOCABULARY, MAX_LENGTH, WIDTH, HEADS, LAYERS, CLASSES = 28_996, 256, 256, 8, 4, 4
LENGTHS = [32 + 3 * i // 2 for i in range(31)] + [120]  # 1,802 tokens, as in a typical batch.


class TextClassifier(nn.Module):
    """Texts are padded to the batch's longest, and the head sees only the first token."""

    def __init__(self) -> None:
        super().__init__()
        self.token = nn.Embedding(VOCABULARY, WIDTH)
        self.position = nn.Parameter(torch.randn(MAX_LENGTH, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0.1, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids: Tensor) -> Tensor:
        x = (self.token(ids) + self.position[: ids.shape[1]]) / 2
        padding = ids == 0
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=padding)
        return self.head(x[:, 0])


def agnews(device: torch.device) -> Workload:
    is_real = torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]
    ids = (1 + zipf(VOCABULARY - 1, 1.0, is_real.numel())).view_as(is_real) * is_real
    batch = (on(device, ids), on(device, torch.randint(CLASSES, (len(LENGTHS),))))
    model = TextClassifier().to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, eps=1e-5, weight_decay=5e-5, fused=True)
    return Workload(model, F.cross_entropy, optimizer, [batch])


CASES: dict[str, Callable[[torch.device], Workload]] = {"text/agnews": agnews}
