"""Fine-tunes one YOLOv8n in regio and in Ultralytics, and prints the table of docs/boxes.md.

    boxes.py yolov8n.onnx [--regio build/bin/regio]

The scenes are garments of Fashion-MNIST (see models/tune_images.py) on clutter. Needs what that script does, with
ultralytics and onnxruntime. Ultralytics runs offline, with its reporting off and settings of its own.
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from isolation import isolated
from measuring import elapsed_ms, own_status_mib, require_agreement
from PIL import Image, ImageDraw

GARMENTS = {"trouser": 1, "dress": 3, "bag": 8, "boot": 9}
SIDE = 192
SAVED_EVERY = 5  # epochs of the peer


def overlaps(box: Any, others: Any) -> Any:
    """The IoU of a box with each of the others. All are left, top, right and bottom."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared)


def scene_of(pixels: Any, labels: Any, random: np.random.Generator) -> tuple[Image.Image, str]:
    scene = Image.new("RGB", (SIDE, SIDE), tuple(random.integers(0, 120, 3).tolist()))
    for _ in range(12):
        x, y = np.sort(random.integers(-20, SIDE + 20, (2, 2))).tolist()
        ImageDraw.Draw(scene).ellipse((x[0], y[0], x[1], y[1]), tuple(random.integers(0, 140, 3).tolist()))
    placed, lines = np.zeros((0, 4)), ""
    for kind in random.integers(len(GARMENTS), size=4):
        size = int(random.integers(SIDE // 5, SIDE // 2))
        mask = Image.fromarray(pixels[random.choice(np.flatnonzero(labels == list(GARMENTS.values())[kind]))])
        mask = mask.resize((size, size)).point(lambda level: min(255, 2 * level) if level > 24 else 0)
        mask = mask.crop(mask.getbbox())
        corner = random.integers(SIDE - np.array(mask.size))
        box = np.concatenate([corner, corner + mask.size])
        if (overlaps(box, placed) > 0.05).any():
            continue
        scene.paste(tuple(random.integers(150, 256, 3).tolist()), tuple(box.tolist()), mask)
        placed = np.vstack([placed, box])
        lines += " ".join(map(str, [kind, *(box[:2] + box[2:]) / 2 / SIDE, *(box[2:] - box[:2]) / SIDE])) + "\n"
    return scene, lines


def write_scenes(folder: Path, count: int) -> None:
    sys.path.append(str(Path(__file__).parent.parent / "models"))
    from tune_images import read_fashion

    random = np.random.default_rng(0)
    for split, source in (("train", "train"), ("val", "t10k")):
        pixels, labels = read_fashion(source)
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for number in range(count):
            scene, lines = scene_of(pixels.reshape(-1, 28, 28), labels, random)
            scene.save(folder / "images" / split / f"{number}.jpg", quality=92)
            (folder / "labels" / split / f"{number}.txt").write_text(lines)
    (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: [{', '.join(GARMENTS)}]\n")


def photos_in(folder: Path) -> Any:
    photos = [np.asarray(Image.open(file)) for file in sorted(folder.iterdir())]
    return np.stack(photos).transpose(0, 3, 1, 2) / np.float32(255)


def corners(boxes: Any) -> Any:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def map50(detect: Callable[[Any], Any], names: list[str], folder: Path) -> float:
    """The one judge of both. `detect` gives [1, 4 + classes, anchors] for a photo."""
    outputs = [detect(photo[None])[0] for photo in photos_in(folder / "images/val")]
    labels = [np.loadtxt(file, ndmin=2) for file in sorted((folder / "labels/val").glob("*.txt"))]
    precisions = []
    for kind, name in enumerate(GARMENTS):
        found = []
        for output, rows in zip(outputs, labels, strict=True):
            boxes, scores = corners(output[:4].T), output[4 + names.index(name)]
            missed, left = corners(SIDE * rows[rows[:, 0] == kind, 1:]), np.argsort(-scores)[:300]
            while len(left) and scores[best := left[0]] > 0.001:
                left = left[1:][overlaps(boxes[best], boxes[left[1:]]) < 0.6]
                fits = overlaps(boxes[best], missed)
                is_right = fits.max(initial=0) >= 0.5
                found.append((-scores[best], is_right))
                missed = np.delete(missed, fits.argmax(), 0) if is_right else missed
        right = np.array([is_right for _, is_right in sorted(found)], bool)
        envelope = np.maximum.accumulate((right.cumsum() / np.arange(1, len(right) + 1))[::-1])[::-1]
        precisions.append(envelope[right].sum() / sum((rows[:, 0] == kind).sum() for rows in labels))
    return float(np.mean(precisions))


def runtime_of(model: Path) -> tuple[Callable[[Any], Any], list[str]]:
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    names = ast.literal_eval(session.get_modelmeta().custom_metadata_map["names"])
    return lambda photo: session.run(None, {"images": photo})[0], list(names.values())


def quiet_ultralytics(folder: Path) -> Any:
    os.environ.update(YOLO_CONFIG_DIR=str(folder), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    import matplotlib
    import ultralytics

    ultralytics.settings.update({key: False for key, value in ultralytics.settings.items() if value is True})
    font = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
    shutil.copy(font, next(folder.rglob("settings.json")).parent / "Arial.ttf")  # which it would download
    return ultralytics


def copy_weights(model: Path, folder: Path) -> None:
    """Into Ultralytics' network. The exporter has folded its BatchNorms, so each is set to undo itself on the data."""
    import onnx
    import torch

    quiet_ultralytics(folder)
    from ultralytics.nn.tasks import DetectionModel

    detect, names = runtime_of(model)
    network = DetectionModel("yolov8n.yaml", nc=len(names), verbose=False).eval()
    weights = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in onnx.load(model).graph.initializer}
    network.load_state_dict(weights, strict=False)

    def fit(norm: Any, inputs: Any) -> None:
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
        norm.weight.copy_((norm.running_var + norm.eps).sqrt())
        norm.bias.copy_(norm.running_mean + biases[norm])

    norms = {name: each for name, each in network.named_modules() if isinstance(each, torch.nn.BatchNorm2d)}
    biases = {norm: weights[name.removesuffix("bn") + "conv.bias"] for name, norm in norms.items()}
    hooks = [norm.register_forward_pre_hook(fit) for norm in biases]
    photos = photos_in(folder / "images/train")[:32]
    with torch.no_grad():
        require_agreement("Ultralytics", network(torch.tensor(photos))[0][:1].numpy(), detect(photos[:1]))
    for hook in hooks:
        hook.remove()
    torch.save({"model": network}, folder / "start.pt")


def train_peer(folder: Path, epochs: int, threads: int) -> tuple[list[float], float]:
    """The seconds at the end of each epoch, without the imports, and the peak MiB."""
    import torch

    model = quiet_ultralytics(folder).YOLO(folder / "start.pt")
    start, seconds = time.perf_counter(), []
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.add_callback("on_train_epoch_end", lambda _: seconds.append(time.perf_counter() - start))
    settings = {"val": False, "plots": False, "cache": True, "save_period": SAVED_EVERY, "device": "cpu"}
    model.train(data=folder / "data.yaml", imgsz=SIDE, epochs=epochs, project=folder, name="peer", **settings)
    return seconds, own_status_mib("VmHWM")


def judge_peer(folder: Path, epochs: int, goal: float) -> list[tuple[int, float]]:
    """The epochs and the mAP of the first saved weights that reach `goal`, if any do, and of the last."""
    import torch

    ultralytics = quiet_ultralytics(folder)

    def judged(name: str) -> float:
        network = ultralytics.YOLO(folder / "peer/weights" / name).model.float().eval()
        with torch.no_grad():
            return map50(lambda photo: network(torch.tensor(photo))[0].numpy(), list(GARMENTS), folder)

    saved = ((epoch + 1, judged(f"epoch{epoch}.pt")) for epoch in range(SAVED_EVERY, epochs - 1, SAVED_EVERY))
    first = next((result for result in saved if result[1] >= goal), None)
    return ([first] if first else []) + [(epochs, judged("last.pt"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a YOLOv8n, exported with dynamic=True")
    parser.add_argument("--regio", default="build/bin/regio")
    parser.add_argument("--photos", type=int, default=64, help="in each split")
    parser.add_argument("--peer-epochs", type=int, default=50)
    parser.add_argument("--threads", type=int, default=2)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_scenes(folder, arguments.photos)
        tuned, peak = folder / "tuned.onnx", folder / "peak_kib"
        command = ["/usr/bin/time", "--format", "%M", "--output", peak, arguments.regio, "finetune", arguments.model]
        command += [
            "--data",
            folder / "data.yaml",
            "--image-size",
            SIDE,
            "--threads",
            arguments.threads,
            "--out",
            tuned,
        ]
        seconds = elapsed_ms(lambda: subprocess.run([*map(str, command), *flags], check=True, stdout=sys.stderr)) / 1000
        score = map50(*runtime_of(tuned), folder)
        rows = [("regio", score, seconds, int(peak.read_text()) / 1024)]

        isolated("boxes", "copy_weights", arguments.model, folder)
        ends, mib = isolated("boxes", "train_peer", folder, arguments.peer_epochs, arguments.threads)
        for epochs, reached in isolated("boxes", "judge_peer", folder, arguments.peer_epochs, score):
            rows.append((f"Ultralytics, {epochs} of {arguments.peer_epochs} epochs", reached, ends[epochs - 1], mib))
    print("| | mAP50 | Time | Peak memory |\n| --- | ---: | ---: | ---: |")
    for row in rows:
        print("| {} | {:.3f} | {:.0f} s | {:.0f} MiB |".format(*row))


if __name__ == "__main__":
    main()
