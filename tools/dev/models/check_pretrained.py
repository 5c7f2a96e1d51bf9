"""Checks regio on pretrained models from the Hugging Face hub.

Ready-made ONNX files must match ONNX Runtime. Models that PyTorch exports, with either exporter, must match PyTorch in
their outputs and in the gradient of every weight.

Needs torch, transformers, onnx, onnxscript and onnxruntime, about 2 GB of disk and some minutes.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Arrays = dict[str, NDArray[np.generic]]

SENTENCES = ["A small engine tunes a model on the device.", "It rained all day."]
FLOAT_TOLERANCE = 1e-3
# A last-bit difference moves a value to the next of 256 levels, and later layers pass that step on.
QUANTISED_TOLERANCE = 0.1


class Mismatch(Exception):
    """regio failed, or gave another result than its peer."""


def call_regio(binary: Path, command: str, model: Path, files: dict[str, Arrays], *flags: str) -> Arrays:
    """Runs a command with one npz for each flag of `files`, and returns what it writes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = [str(binary), command, str(model), "--out", str(folder / "out.npz"), *flags]
        for flag, arrays in files.items():
            np.savez(folder / f"{flag}.npz", allow_pickle=False, **arrays)
            arguments += [f"--{flag}", str(folder / f"{flag}.npz")]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Mismatch(f"regio {command} exits with {done.returncode}: {done.stderr.strip()}")
        return dict(np.load(folder / "out.npz"))


def relative_error(
    what: str, got: NDArray[np.generic], want: NDArray[np.generic], bound: float, floor: float = 0
) -> float:
    """The norm of the difference, over that of `want` or else `floor`. It must stay within `bound`."""
    if got.shape != want.shape:
        raise Mismatch(f"{what} has shape {got.shape}, not {want.shape}")
    exact = want.astype(np.float64)
    error = float(np.linalg.norm(got.astype(np.float64) - exact)) / max(float(np.linalg.norm(exact)), floor)
    if not error <= bound:
        raise Mismatch(f"{what} is off by {error:.1e}, more than {bound}")
    return error


def check_ready_made(file: str, tolerance: float, binary: Path, _exports: Path) -> str:
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokens = tokenizer(SENTENCES, padding=True, return_token_type_ids=True)
    inputs: Arrays = {name: np.array(rows, np.int64) for name, rows in tokens.items()}
    want = onnxruntime.InferenceSession(model).run(["last_hidden_state"], inputs)[0]
    got = call_regio(binary, "run", model, {"inputs": inputs})["last_hidden_state"]
    return f"output off by {relative_error('the output', got, want, tolerance):.1e}"


class FirstOutput(torch.nn.Module):
    """A transformers model as a function of one tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # Without a mask, a text model looks for packed sequences, which the TorchScript exporter cannot say.
        mask = {} if x.is_floating_point() else {"attention_mask": torch.ones_like(x)}
        first: torch.Tensor = self.model(x, return_dict=False, **mask)[0]
        return first


@dataclass
class Pretrained:
    load: Callable[[], torch.nn.Module]
    sample: Callable[[], torch.Tensor]
    folds: bool = True


PRETRAINED = {
    "distilgpt2": Pretrained(
        lambda: transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False),
        lambda: torch.randint(50257, (2, 12)),
    ),
    "whisper-tiny-encoder": Pretrained(
        lambda: transformers.WhisperModel.from_pretrained("openai/whisper-tiny").get_encoder(),
        lambda: torch.randn(1, 80, 3000) / 2,
    ),
    "dinov2-small": Pretrained(
        lambda: transformers.AutoModel.from_pretrained("facebook/dinov2-small"),
        lambda: torch.randn(1, 3, 224, 224),
        folds=False,  # folding would replace the position table by its resized copy
    ),
}


def digest(array: NDArray[np.generic]) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


def compare_gradients(binary: Path, model: Path, module: torch.nn.Module, files: dict[str, Arrays]) -> str:
    """Exporters rename, transpose, merge and copy weights, so they are matched by content and summed in groups."""
    want: dict[bytes, torch.Tensor] = defaultdict(lambda: torch.zeros(()))
    names = {}
    for name, parameter in module.named_parameters():
        if parameter.grad is not None:
            key = digest(parameter.detach().numpy())
            want[key] = want[key] + parameter.grad.flatten()
            names[key] = name
    matches = {}
    for tensor in onnx.load(model).graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        for transposed in (True, False):
            if (key := digest(array.T if transposed else array)) in want:
                matches[tensor.name] = key, transposed
    if missing := set(want) - {key for key, _ in matches.values()}:
        raise Mismatch(f"the exported file lacks {sorted(names[key] for key in missing)}")

    gradients = call_regio(binary, "grad", model, files, "--train", ".*")
    got: dict[bytes, torch.Tensor] = defaultdict(lambda: torch.zeros(()))
    for name, (key, transposed) in matches.items():
        got[key] = got[key] + torch.tensor((gradients[name].T if transposed else gradients[name]).ravel())
    # The gradient of a key's bias is zero but for rounding, so tiny ones are measured against the typical one.
    floor = 0.01 * float(np.median([float(gradient.norm()) for gradient in want.values()]))
    errors = [
        relative_error(f"the gradient of {names[key]}", got[key].numpy(), want[key].numpy(), FLOAT_TOLERANCE, floor)
        for key in want
    ]
    return f"{len(errors)} gradients off by {max(errors):.1e} at most"


def check_exported(name: str, exporter: str, binary: Path, exports: Path) -> str:
    torch.manual_seed(0)
    module = FirstOutput(PRETRAINED[name].load()).eval().requires_grad_()
    x = PRETRAINED[name].sample()
    model = exports / f"{name}-{exporter}.onnx"
    if not model.exists():
        torch.onnx.export(
            module,
            (x,),
            model,
            input_names=["x"],
            output_names=["y"],
            dynamo=exporter == "dynamo",
            do_constant_folding=PRETRAINED[name].folds,
            verbose=False,
        )
    y = module(x)
    dy = torch.randn_like(y)
    y.backward(dy)
    inputs: Arrays = {"x": x.numpy()}
    got = call_regio(binary, "run", model, {"inputs": inputs})["y"]
    error = relative_error("the output", got, y.detach().numpy(), FLOAT_TOLERANCE)
    gradients = compare_gradients(binary, model, module, {"inputs": inputs, "output-grads": {"y": dy.numpy()}})
    return f"output off by {error:.1e}, {gradients}"


CHECKS: dict[str, Callable[[Path, Path], str]] = {
    "minilm/float": partial(check_ready_made, "model.onnx", FLOAT_TOLERANCE),
    "minilm/quantised": partial(check_ready_made, "model_quantized.onnx", QUANTISED_TOLERANCE),
} | {
    f"{name}/{exporter}": partial(check_exported, name, exporter)
    for name in PRETRAINED
    for exporter in ("dynamo", "torchscript")
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help=f"run the checks whose name holds one of these: {', '.join(CHECKS)}")
    parser.add_argument("--regio", type=Path, default=Path("build/bin/regio"), help="the program to check")
    parser.add_argument("--exports", type=Path, default=Path("build/exports"), help="where exported files are kept")
    options = parser.parse_args()
    chosen = [name for name in CHECKS if not options.words or any(word in name for word in options.words)]
    if not chosen:
        parser.error("no check has such a name")
    if not options.regio.is_file():
        parser.error(f"{options.regio} does not exist: build regio, or name it with --regio")
    options.exports.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in chosen:
        try:
            print(f"ok   {name}: {CHECKS[name](options.regio, options.exports)}", flush=True)
        except Mismatch as mismatch:
            print(f"FAIL {name}: {mismatch}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
