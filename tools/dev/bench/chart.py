"""Draws the ratios of training and inference as bars."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from results import Results, row_of
from tables import DASH, INFERENCE, MIXED_INFERENCE, MIXED_TRAINING, MODELS, TRAINING, Comparison
from workbench import THREADS

TASKS = {
    "Training, regio in mixed": MIXED_TRAINING,
    "Training in float32": TRAINING,
    "Inference, regio in mixed": MIXED_INFERENCE,
    "Inference in float32": INFERENCE,
}
COLOURS = {
    "PyTorch": "#d55e00",
    "autocast": "#56b4e9",
    "torch.compile": "#e69f00",
    "ONNX Runtime": "#0072b2",
    "OpenVINO": "#cc79a7",
    "MNN": "#009e73",
}
LONGEST = 4  # a bar ends here, so that one slow peer does not flatten the rest; its label has the true ratio


def draw_panel(axes: Any, results: Results, what: Comparison, threads: int) -> None:
    found = {peer: [what.ratio(results, peer, row_of(model, threads)) for model in MODELS] for peer in what.peers}
    peers = {peer: ratios for peer, ratios in found.items() if any(ratios)}
    for place, (peer, ratios) in enumerate(peers.items()):
        height = 0.84 / len(peers)
        centres = [row + (place - (len(peers) - 1) / 2) * height for row in range(len(MODELS))]
        lengths = [min(ratio or 0, LONGEST) for ratio in ratios]
        bars = axes.barh(centres, lengths, height, color=COLOURS[peer], label=MIXED_TRAINING.heading(peer))
        axes.bar_label(bars, [f"{ratio:.2f}" if ratio else DASH for ratio in ratios], padding=2, fontsize=8)
    axes.axvline(1, color="grey", linewidth=0.8, linestyle="--", zorder=0)
    axes.set_yticks(range(len(MODELS)), MODELS)
    axes.set(xlim=(0, 1.12 * LONGEST), xticks=range(LONGEST + 1), ylim=(len(MODELS) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(9, 13), layout="constrained")
    grid = figure.subplots(len(TASKS), len(THREADS), sharey=True)
    for panels, (task, what) in zip(grid, TASKS.items(), strict=True):
        for axes, threads in zip(panels, THREADS, strict=True):
            draw_panel(axes, results, what, threads)
            axes.set_title(f"{task}, {threads} thread{'s' * (threads > 1)}", loc="left")
    legend = {bars.get_label(): bars for axes in figure.axes for bars in axes.containers}
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel(f"The peer's time over regio's: beyond 1, regio is faster. Bars stop at {LONGEST}.", fontsize=10)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "regio"}):
        figure.savefig(path, metadata={"Date": None})
