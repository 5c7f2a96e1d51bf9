"""Times single layers beside PyTorch, in float32 on one thread. Above 1, regio is ahead.

usage: layers.py REGIO [WORD...]    only layers whose name contains a word

Each layer runs alone, and so with its channels first in memory, and then between two convolutions, which put them last.
"""

import copy
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from measuring import STEPS, times_ms
from peer_pytorch import configure, warmed_up_step
from regio_cli import Regio
from torch import nn
from torch.nn import functional
from workloads import CLASSES, Arrays

BATCH, FEW_CHANNELS, SECONDS = 4, 8, 0.02
LINE, IMAGE, VOLUME = (32, 2000), (32, 40, 40), (16, 12, 16, 16)
PHOTO, DEEP = (3, 96, 96), (128, 20, 20)
Layer = Callable[[Any], Any]


def resize(mode: str, scale: float, **options: bool) -> Layer:
    return partial(functional.interpolate, scale_factor=scale, mode=mode, **options)


def warp(x: Any) -> Any:
    return functional.grid_sample(x, x[:, :2].permute(0, 2, 3, 1).tanh(), align_corners=False)


def order(count: int) -> Any:
    return torch.from_numpy(np.random.default_rng(0).permutation(count))


def places(x: Any) -> Any:
    return order(IMAGE[-1]).expand(BATCH, *IMAGE)


LAYERS: dict[str, tuple[Layer, tuple[int, ...]]] = {
    "nearest up": (resize("nearest", 2), IMAGE),
    "nearest up by 1.5": (resize("nearest", 1.5), IMAGE),
    "nearest down": (resize("nearest", 0.5), IMAGE),
    "linear up 1d": (resize("linear", 4), LINE),
    "linear up": (resize("bilinear", 2), IMAGE),
    "linear up, corners aligned": (resize("bilinear", 2, align_corners=True), IMAGE),
    "linear up, photo": (resize("bilinear", 1.7), PHOTO),
    "linear down": (resize("bilinear", 0.5), IMAGE),
    "linear up 3d": (resize("trilinear", 2), VOLUME),
    "cubic up": (resize("bicubic", 2), IMAGE),
    "cubic down": (resize("bicubic", 0.6), IMAGE),
    "grid sample": (warp, IMAGE),
    "max pool 1d": (nn.MaxPool1d(4), LINE),
    "max pool 2x2": (nn.MaxPool2d(2), IMAGE),
    "max pool 3x3": (nn.MaxPool2d(3, 2, 1), IMAGE),
    "max pool 5x5, stride 1": (nn.MaxPool2d(5, 1, 2), IMAGE),
    "max pool 3d": (nn.MaxPool3d(2), VOLUME),
    "global max pool": (nn.AdaptiveMaxPool2d(1), IMAGE),
    "average pool 1d": (nn.AvgPool1d(5, 4), LINE),
    "average pool 2x2": (nn.AvgPool2d(2), IMAGE),
    "average pool 3x3, stride 1": (nn.AvgPool2d(3, 1, 1), IMAGE),
    "average pool, photo": (nn.AvgPool2d(3, 2, 1), PHOTO),
    "average pool 3d": (nn.AvgPool3d(3, 2, 1), VOLUME),
    "lp pool": (nn.LPPool2d(2, 2), IMAGE),
    "depthwise 1d": (nn.Conv1d(32, 32, 15, padding=7, groups=32), LINE),
    "depthwise 3x3": (nn.Conv2d(32, 32, 3, padding=1, groups=32), IMAGE),
    "depthwise 3x3, stride 2": (nn.Conv2d(32, 32, 3, 2, 1, groups=32), IMAGE),
    "depthwise 7x7": (nn.Conv2d(128, 128, 7, padding=3, groups=128), DEEP),
    "depthwise, dilated": (nn.Conv2d(32, 32, 3, padding=2, dilation=2, groups=32), IMAGE),
    "depthwise, multiplier 2": (nn.Conv2d(32, 64, 3, padding=1, groups=32), IMAGE),
    "depthwise, photo": (nn.Conv2d(3, 3, 5, padding=2, groups=3), PHOTO),
    "depthwise 3d": (nn.Conv3d(16, 16, 3, padding=1, groups=16), VOLUME),
    "groups of 2 to 1": (nn.Conv2d(128, 64, 3, padding=1, groups=64), DEEP),
    "groups of 4": (nn.Conv2d(128, 128, 3, padding=1, groups=32), DEEP),
    "groups of 8, stride 2": (nn.Conv2d(128, 128, 3, 2, 1, groups=16), DEEP),
    "groups of 16": (nn.Conv2d(128, 128, 3, padding=1, groups=8), DEEP),
    "groups of 4, 1d": (nn.Conv1d(32, 32, 9, 2, 4, groups=8), LINE),
    "groups of 32, 1x1": (nn.Conv2d(128, 128, 1, groups=4), DEEP),
    "3 channels to 1": (nn.Conv2d(3, 1, 7, padding=3), PHOTO),
    "3 channels to 3": (nn.Conv2d(3, 3, 3, padding=1), PHOTO),
    "32 channels to 1": (nn.Conv2d(32, 1, 3, padding=1), IMAGE),
    "32 channels to 3": (nn.Conv2d(32, 3, 3, padding=1), IMAGE),
    "1 channel to 1, 1d": (nn.Conv1d(1, 1, 31, padding=15), (1, 16000)),
    "dilated 1d": (nn.Conv1d(32, 32, 3, dilation=8), LINE),
    "dilated, stride 2": (nn.Conv2d(32, 32, 3, 2, 2, dilation=2), IMAGE),
    "convolution 3d": (nn.Conv3d(16, 16, 3, padding=1), VOLUME),
    "transposed 1d": (nn.ConvTranspose1d(32, 16, 8, 4, 2), LINE),
    "transposed 2x2": (nn.ConvTranspose2d(32, 16, 2, 2), IMAGE),
    "transposed to 3 channels": (nn.ConvTranspose2d(32, 3, 4, 2, 1), IMAGE),
    "transposed depthwise": (nn.ConvTranspose2d(32, 32, 4, 2, 1, groups=32), IMAGE),
    "transposed 3d": (nn.ConvTranspose3d(16, 8, 2, 2), VOLUME),
    "pad with zeros": (nn.ZeroPad2d(2), IMAGE),
    "pad by reflection": (nn.ReflectionPad2d(3), IMAGE),
    "pad by reflection 1d": (nn.ReflectionPad1d(7), LINE),
    "pad with the edge": (nn.ReplicationPad2d(2), IMAGE),
    "pad around": (nn.CircularPad2d(2), IMAGE),
    "batch norm": (nn.BatchNorm2d(32), IMAGE),
    "instance norm": (nn.InstanceNorm2d(32, affine=True), IMAGE),
    "group norm": (nn.GroupNorm(8, 32), IMAGE),
    "layer norm over channels": (lambda x: functional.layer_norm(x.movedim(1, 3), [32]).movedim(3, 1), IMAGE),
    "unit length over channels": (functional.normalize, IMAGE),
    "local response norm": (nn.LocalResponseNorm(5), IMAGE),
    "softmax over channels": (nn.Softmax(1), IMAGE),
    "softmax over 3 channels": (nn.Softmax(1), PHOTO),
    "softmax over rows": (nn.Softmax(2), IMAGE),
    "log softmax over columns": (nn.LogSoftmax(3), IMAGE),
    "mean over channels": (lambda x: x * x.mean(1, keepdim=True), IMAGE),
    "maximum over channels": (lambda x: x * x.amax(1, keepdim=True), IMAGE),
    "minimum over rows": (lambda x: x.amin(2, keepdim=True), IMAGE),
    "variance over columns": (lambda x: x.var(3, keepdim=True), IMAGE),
    "cumulative sum over rows": (lambda x: x.cumsum(2), IMAGE),
    "cumulative sum 1d": (lambda x: x.cumsum(2), LINE),
    "gather of channels": (lambda x: x.index_select(1, order(32)), IMAGE),
    "gather of columns": (lambda x: x.index_select(3, order(40)), IMAGE),
    "gather of elements": (lambda x: x.gather(3, places(x)), IMAGE),
    "scatter of elements": (lambda x: x.scatter_add(3, places(x), x), IMAGE),
    "depth to space": (nn.PixelShuffle(2), IMAGE),
    "space to depth": (nn.PixelUnshuffle(2), IMAGE),
    "channel shuffle": (lambda x: x.unflatten(1, (2, 16)).transpose(1, 2).flatten(1, 2), IMAGE),
    "every other pixel": (lambda x: torch.cat([x[..., ::2, ::2], x[..., 1::2, 1::2]], 1), IMAGE),
    "flip": (lambda x: x.flip(3), IMAGE),
    "roll": (lambda x: x.roll((3, 3), (2, 3)), IMAGE),
    "prelu": (nn.PReLU(32), IMAGE),
    "glu": (nn.GLU(1), IMAGE),
    "mish": (nn.Mish(), IMAGE),
}


class Alone(nn.Module):
    """A gain before the layer, so that its input needs a gradient, and a head after it."""

    def __init__(self, layer: Layer, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.layer, self.shape = layer, shape
        self.gain = nn.Parameter(torch.rand(shape[0], *[1] * (len(shape) - 1)))
        self.head = nn.Linear(layer(torch.zeros(BATCH, *shape)).shape[1], CLASSES)

    def forward(self, x: Any) -> Any:
        return self.head(self.layer(x * self.gain).square().flatten(2).mean(2))


class BetweenConvolutions(nn.Module):
    def __init__(self, layer: Layer, shape: tuple[int, ...]) -> None:
        super().__init__()
        convolution = [nn.Conv1d, nn.Conv2d, nn.Conv3d][len(shape) - 2]
        self.layer, self.shape = layer, (FEW_CHANNELS, *shape[1:])
        self.before = convolution(FEW_CHANNELS, shape[0], 1)
        self.after = convolution(layer(torch.zeros(BATCH, *shape)).shape[1], FEW_CHANNELS, 1)
        self.head = nn.Linear(FEW_CHANNELS, CLASSES)

    def forward(self, x: Any) -> Any:
        return self.head(self.after(self.layer(self.before(x))).square().flatten(2).mean(2))


def exported(module: Any, path: Path) -> Arrays:
    """Returns the examples to train on."""
    x = np.random.default_rng(0).standard_normal((BATCH, *module.shape), np.float32)
    torch.onnx.export(module.eval(), (torch.from_numpy(x),), path, input_names=["x"], dynamo=False)
    return {"x": x, "labels": np.arange(BATCH) % CLASSES}


def pytorch_ms(module: Any, examples: Arrays) -> Any:
    """Forward, and a training step; each in the better of the two memory formats."""
    x, times = torch.from_numpy(examples["x"]), []
    for each in [torch.contiguous_format, torch.channels_last][: 2 if x.ndim == 4 else 1]:
        formatted = copy.deepcopy(module).to(memory_format=each) if x.ndim == 4 else module
        with torch.no_grad():
            forward = min(times_ms(partial(formatted, x), SECONDS, STEPS))
        times.append([forward, min(times_ms(warmed_up_step(formatted, examples), 0, STEPS))])
    return np.min(times, axis=0)


def regio_ms(regio: Regio, model: Path, examples: Arrays) -> Any:
    forward = regio.bench(model, {"x": examples["x"]}, seconds=SECONDS)["min_ms"]
    return np.array([forward, min(regio.steps_ms(model, examples, 1))])


def ratios_of(regio: Regio, name: str) -> list[float]:
    model, ratios = regio.scratch / "layer.onnx", []
    for setting in (Alone, BetweenConvolutions):
        module = setting(*LAYERS[name])
        examples = exported(module, model)
        ratios += list(pytorch_ms(module, examples) / regio_ms(regio, model, examples))
    return ratios


def print_row(name: str, ratios: list[float]) -> None:
    print(f"{name:28}", *(f"{ratio:8.2f}x" for ratio in ratios), flush=True)


def main(binary: str, *words: str) -> None:
    warnings.simplefilter("ignore")
    configure(1)
    print(f"{'':28} {'channels first':>19} {'channels last':>19}\n{'':28}", *["  forward  training"] * 2)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in LAYERS:
            if not words or any(word in name for word in words):
                rows.append(ratios_of(Regio(Path(binary), Path(scratch)), name))
                print_row(name, rows[-1])
    print_row("geometric mean", [geometric_mean(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
