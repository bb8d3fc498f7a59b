"""The twins of benchmarks/wide/models.cpp. The size "single" is for inference."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from peer.wide.case import Case, Draw, Function, uniform_dropout
from peer.wide.layers import attend


def classification(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2), labels.flatten())


@dataclass
class Model:
    net: nn.Sequential
    batch: Tensor
    targets: Tensor
    numbers: list[int]
    loss: Function = classification
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam

    def case(self) -> Case:
        inputs = [self.batch, self.targets]
        # A ReLU whose input rounds to either side of 0 changes a deep network's gradients a little.
        return Case(
            lambda x, _: self.net(x),
            inputs,
            self.numbers,
            self.net,
            differentiated=0,
            tolerance=3e-2,
        )


class Lambda(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Dropout(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return uniform_dropout(x, 0.1) if self.training else x


class Residual(nn.Module):
    def __init__(self, *body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class Positions(nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(length, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class CausalAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.qkv, self.heads = nn.Linear(width, 3 * width), heads

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, 2)
        return attend(q, k, v, self.heads, causal=True)


class UsersAndItems(nn.Module):
    def __init__(self, users: int, items: int, width: int, *, sparse: bool) -> None:
        super().__init__()
        self.users = nn.Embedding(users, width, sparse=sparse)
        self.items = nn.Embedding(items, width, sparse=sparse)

    def forward(self, ids: Tensor) -> Tensor:
        return torch.cat([self.users(ids[:, 0]), self.items(ids[:, 1])], 1)


class Outputs(nn.Module):
    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


def conv_norm(inputs: int, out: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, out, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight)  # Or the signal fades before the check can see it.
    norm = nn.BatchNorm2d(out)
    nn.init.normal_(norm.bias, std=0.1)  # At exactly 0, clamp has a gradient and ReLU6 has none.
    return nn.Sequential(conv, norm)


def classifier(net: nn.Sequential, batch: Tensor, numbers: list[int]) -> Model:
    """The second number counts the classes."""
    return Model(net, batch, torch.randint(numbers[1], batch.shape[:1]), numbers)


def photographs(d: Draw) -> Tensor:
    side = d.between(160, 256, 16) if d.size == "single" else d.between(64, 112, 16)
    return torch.randn(d.batch((0, 0), (8, 24)), 3, side, side)


def tabular_mlp(d: Draw) -> Model:
    x, width, classes = (
        torch.randn(d.batch((0, 0), (128, 1024)), d.between(20, 120)),
        d.between(128, 400),
        d.between(2, 10),
    )
    net, inputs = nn.Sequential(), x.size(1)
    for out in (width, width, width // 2):
        net.append(
            nn.Sequential(
                nn.Linear(inputs, out), nn.BatchNorm1d(out), nn.ReLU(inplace=True), Dropout()
            )
        )
        inputs = out
    return classifier(net.append(nn.Linear(inputs, classes)), x, [width, classes])


def residual_cnn(d: Draw) -> Model:
    inputs = width = d.between(32, 64, 8)
    classes = d.between(10, 200)
    net = nn.Sequential(conv_norm(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    for block in range(8):
        out = width << (block // 2)
        stride, shortcut = (1, None) if out == inputs else (2, conv_norm(inputs, out, 1, 2))
        body = conv_norm(inputs, out, 3, stride), nn.ReLU(inplace=True), conv_norm(out, out, 3)
        net.extend([Residual(*body, shortcut=shortcut), nn.ReLU(inplace=True)])
        inputs = out
    net.append(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)))
    model = classifier(net, photographs(d), [width, classes])
    model.optimizer = torch.optim.SGD
    return model


def mobile_cnn(d: Draw) -> Model:
    inputs = width = d.between(12, 24, 4)
    classes, relu6 = d.between(10, 200), nn.ReLU6()
    net = nn.Sequential(conv_norm(3, width, 3, 2), relu6)
    for factor in (3, 3, 4, 4, 4, 8, 8, 8, 16, 16):
        out, wide = width * factor // 2, 6 * inputs
        depthwise = conv_norm(wide, wide, 3, 1 if out == inputs else 2, wide)
        block = conv_norm(inputs, wide, 1), relu6, depthwise, relu6, conv_norm(wide, out, 1)
        net.append(nn.Sequential(Residual(*block)) if out == inputs else nn.Sequential(*block))
        inputs = out
    head = Lambda(lambda x: x.mean((2, 3))), nn.Linear(4 * inputs, classes)
    net.append(nn.Sequential(conv_norm(inputs, 4 * inputs, 1), relu6, *head))
    return classifier(net, photographs(d), [width, classes])


def large_kernel_cnn(d: Draw) -> Model:
    first, classes = d.between(32, 64, 8), d.between(10, 200)
    net, inputs = nn.Sequential(), 3
    for stage in range(3):
        width, patch = first << stage, 2 if stage else 4
        net.append(nn.Conv2d(inputs, width, patch, patch))
        for _ in range(2):
            block = Residual(
                nn.Conv2d(width, width, 7, padding=3, groups=width),
                Lambda(lambda x: x.permute(0, 2, 3, 1)),
                *(
                    nn.LayerNorm(width),
                    nn.Linear(width, 4 * width),
                    nn.GELU(),
                    nn.Linear(4 * width, width),
                ),
                Lambda(lambda x: x.permute(0, 3, 1, 2)),
            )
            net.append(block)
        inputs = width
    net.append(
        nn.Sequential(
            Lambda(lambda x: x.mean((2, 3))), nn.LayerNorm(inputs), nn.Linear(inputs, classes)
        )
    )
    return classifier(net, photographs(d), [first, classes])


def vision_transformer(d: Draw) -> Model:
    x, heads, classes = photographs(d), d.between(3, 6), d.between(10, 200)
    width, patch = heads * d.choice(32, 48, 64), 16 if d.size == "single" else 8
    layer = nn.TransformerEncoderLayer(
        width, heads, 4 * width, 0, "gelu", batch_first=True, norm_first=True
    )
    net = nn.Sequential(
        nn.Conv2d(3, width, patch, patch),
        Lambda(lambda x: x.flatten(2).transpose(1, 2)),
        Positions((x.size(2) // patch) ** 2, width),
        nn.TransformerEncoder(layer, 4, enable_nested_tensor=False),
        *(nn.LayerNorm(width), Lambda(lambda x: x.mean(1)), nn.Linear(width, classes)),
    )
    return classifier(net, x, [width, classes, heads, patch])


def language_model(d: Draw) -> Model:
    heads, vocabulary = d.between(3, 6), d.between(2000, 9000)
    width = heads * d.choice(32, 48, 64)
    ids, following = torch.randint(vocabulary, (2, d.batch((0, 0), (6, 16)), d.between(60, 160)))
    net = nn.Sequential(nn.Embedding(vocabulary, width), Positions(ids.size(1), width))
    for _ in range(4):
        mixing = CausalAttention(width, heads), nn.Linear(width, width)
        net.append(Residual(nn.LayerNorm(width), *mixing, Dropout()))
        hidden = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        net.append(Residual(nn.LayerNorm(width), *hidden, Dropout()))
    net.append(nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary)))
    return Model(net, ids, following, [width, vocabulary, heads])


def recommender(d: Draw, kind: Callable[..., torch.optim.Optimizer]) -> Model:
    """Sparse gradients give SGD the same result. SparseAdam is another algorithm than Adam."""
    width, users, items = (
        d.between(24, 72, 4),
        d.between(80_000, 300_000),
        d.between(20_000, 90_000),
    )
    batch = d.batch((0, 0), (512, 4096))
    net = nn.Sequential(
        UsersAndItems(users, items, width, sparse=kind is torch.optim.SGD),
        *(nn.Linear(2 * width, 4 * width), nn.ReLU(inplace=True)),
        *(nn.Linear(4 * width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, 1)),
    )
    ids = torch.stack([torch.randint(users, (batch,)), torch.randint(items, (batch,))], 1)
    clicks = torch.rand(batch, 1).round()
    return Model(net, ids, clicks, [width, users, items], F.binary_cross_entropy_with_logits, kind)


def signal_cnn(d: Draw) -> Model:
    x = torch.randn(d.batch((0, 0), (16, 64)), d.between(1, 12), d.between(300, 1500))
    width, classes, kernel = d.between(24, 48, 4), d.between(2, 12), d.choice(3, 5, 7)
    net, inputs = nn.Sequential(), x.size(1)
    for out in (width, 2 * width, 4 * width, 4 * width):
        conv = nn.Conv1d(inputs, out, kernel, padding=kernel // 2)
        net.append(nn.Sequential(conv, nn.BatchNorm1d(out), nn.ReLU(inplace=True), nn.MaxPool1d(2)))
        inputs = out
    net.append(nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(inputs, classes)))
    return classifier(net, x, [width, classes, kernel])


def autoencoder(d: Draw) -> Model:
    x = torch.rand(d.batch((0, 0), (64, 400)), d.between(400, 1200))
    hidden, code = d.between(150, 500), d.between(8, 48)
    net = nn.Sequential(
        *(nn.Linear(x.size(1), hidden), nn.ReLU(inplace=True), nn.Linear(hidden, code)),
        *(
            nn.Linear(code, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, x.size(1)),
            nn.Sigmoid(),
        ),
    )
    return Model(net, x, x.clone(), [hidden, code], F.mse_loss)


def tagger(d: Draw, kind: type[nn.RNNBase]) -> Model:
    hidden, tags, vocabulary, width = (
        d.between(80, 260),
        d.between(9, 50),
        d.between(5000, 20_000),
        d.between(50, 200),
    )
    shape = d.batch((0, 0), (12, 48)), d.between(20, 70)
    layer = kind(width, hidden, 2, batch_first=True, bidirectional=True)
    net = nn.Sequential(
        nn.Embedding(vocabulary, width), Outputs(layer), nn.Linear(2 * hidden, tags)
    )
    numbers = [hidden, tags, vocabulary, width]
    return Model(net, torch.randint(vocabulary, shape), torch.randint(tags, shape), numbers)


MODELS: dict[str, Callable[[Draw], Model]] = {
    "tabular_mlp": tabular_mlp,
    "residual_cnn": residual_cnn,
    "mobile_cnn": mobile_cnn,
    "large_kernel_cnn": large_kernel_cnn,
    "vision_transformer": vision_transformer,
    "language_model": language_model,
    "recommender_adam": lambda d: recommender(d, torch.optim.Adam),
    "recommender_sgd": lambda d: recommender(d, torch.optim.SGD),
    "signal_cnn": signal_cnn,
    "autoencoder": autoencoder,
    "lstm_tagger": lambda d: tagger(d, nn.LSTM),
    "gru_tagger": lambda d: tagger(d, nn.GRU),
}
