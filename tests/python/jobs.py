"""For each kind of data: a tiny model, and the same examples as files and in memory."""

import json
import wave
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["<over>", "ask", "say", "lamp", "fan", "on", "off", "rule"]
TEMPLATE = (
    "{% for m in messages %}{{ {'user': 'ask', 'assistant': 'say', 'system': 'rule'}[m.role] }} {{ m.content }} <over> "
    "{% endfor %}{{ 'say' if add_generation_prompt }}"
)


@dataclass
class Job:
    model: Path
    data: Path
    examples: list
    to_predict: Path | None = None  # The same examples in the same order, if not `data`.
    unlabelled: list = field(default_factory=list)


def save_model(path, graph, shapes, constants=(), **metadata):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> g ' + graph)
    random = np.random.default_rng(1)
    weights = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    for name, value in (weights | dict(constants)).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def placed(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def without(examples, *keys):
    return [{key: value for key, value in example.items() if key not in keys} for example in examples]


def noisy_photo(seed):
    return np.random.default_rng(seed).integers(0, 128, (20, 24, 3), np.uint8)


def photos(folder):
    graph = """(float[N, 3, height, width] image) => (float[N, 3] scores) {
        a = Conv(image, kernel) b = Relu(a) c = GlobalAveragePool(b) d = Flatten(c) scores = Gemm(d, head, bias) }"""
    model = save_model(folder / "model.onnx", graph, {"kernel": (4, 3, 3, 3), "head": (4, 3), "bias": 3})
    examples = [{"image": noisy_photo(k) + np.uint8(k // 5 * 100), "label": ["cat", "dog"][k // 5]} for k in range(10)]
    for k, example in enumerate(examples):
        Image.fromarray(example["image"]).save(placed(folder / f"photos/{example['label']}/{k}.png"))
    return Job(model, folder / "photos", examples, unlabelled=without(examples, "label"))


def boxes(folder):
    """A detector with one grid of 4 x 4, decoded as Ultralytics exports it."""
    graph = """(float[N, 3, 32, 32] images) => (float[N, 6, 16] output0) {
        sum = Conv<strides = [8, 8]>(images, stem) hidden = Relu(sum)
        where = Conv(hidden, box_w, box_b) what = Conv(hidden, class_w, class_b)
        joined = Concat<axis = 1>(where, what) grid = Reshape(joined, flat)
        grids = Concat<axis = 2>(grid) sides, logits = Split<axis = 1>(grids, parts)
        binned = Reshape(sides, by_bin) turned = Transpose<perm = [0, 2, 1, 3]>(binned)
        shares = Softmax<axis = 1>(turned) expected = Conv(shares, bins) distances = Reshape(expected, by_side)
        before, after = Split<axis = 1>(distances) low = Sub(anchors, before) high = Add(anchors, after)
        both = Add(low, high) centre = Div(both, two) size = Sub(high, low) cells = Concat<axis = 1>(centre, size)
        found = Mul(cells, strides) scores = Sigmoid(logits) output0 = Concat<axis = 1>(found, scores) }"""
    shapes = {"stem": (4, 3, 8, 8), "box_w": (16, 4, 1, 1), "box_b": 16, "class_w": (2, 4, 1, 1), "class_b": 2}
    constants = {"flat": [0, 18, -1], "parts": [16, 2], "by_bin": [0, 4, 4, -1], "by_side": [0, 4, -1]} | {
        "bins": np.arange(4, dtype="f").reshape(1, 4, 1, 1),
        "anchors": np.indices((4, 4), "f")[::-1].reshape(1, 2, 16) + 0.5,
        "strides": np.full((1, 16), 8, "f"),
        "two": np.float32(2),
    }
    model = save_model(folder / "model.onnx", graph, shapes, constants, names="{0: 'cat', 1: 'dog'}")
    examples = [{"image": noisy_photo(k), "boxes": [(["cat", "dog"][k % 2], 6, 5, 18, 15)]} for k in range(6)]
    for k, example in enumerate(examples):
        Image.fromarray(example["image"]).save(placed(folder / f"images/train/{k}.png"))
        placed(folder / f"labels/train/{k}.txt").write_text(f"{k % 2} 0.5 0.5 0.5 0.5\n")
    (folder / "data.yaml").write_text("train: images/train\nnames: [cat, dog]\n")
    return Job(model, folder / "data.yaml", examples, folder / "images/train", without(examples, "boxes"))


def clips(folder, names, key, values):
    examples = []
    for k, (name, value) in enumerate(zip(names, values, strict=True)):
        samples = np.random.default_rng(k).integers(-3000 * (k + 1), 3000 * (k + 1), 640, np.int16)
        with wave.open(str(placed(folder / name)), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
        examples.append({"samples": samples, "rate": 16000, key: value})
    return examples


def sounds(folder):
    graph = "(float[N, 640] x) => (float[N, 2] y) { a = MatMul(x, w) b = Relu(a) y = Gemm(b, head, bias) }"
    model = save_model(folder / "model.onnx", graph, {"w": (640, 4), "head": (4, 2), "bias": 2})
    labels = ["hum"] * 3 + ["roar"] * 3
    examples = clips(folder, [f"sounds/{label}/{k}.wav" for k, label in enumerate(labels)], "label", labels)
    return Job(model, folder / "sounds", examples, unlabelled=without(examples, "label"))


def speech(folder):
    graph = """(float[N, length] input_values) => (float[N, frames, 4] logits) {
        pieces = Reshape(input_values, framed) logits = MatMul(pieces, w) }"""
    model = save_model(folder / "model.onnx", graph, {"w": (32, 4)}, {"framed": [0, -1, 32]})
    (folder / "vocab.json").write_text('{"[PAD]": 0, "A": 1, "B": 2, "|": 3}')
    (folder / "preprocessor_config.json").write_text('{"sampling_rate": 16000, "do_normalize": false}')
    texts = ["A", "B A", "AB", "B", "A A", "BA"]
    examples = clips(folder, [f"clips/{k}.wav" for k in range(6)], "text", texts)
    (folder / "clips/metadata.csv").write_text("file_name,text\n" + "".join(f"{k}.wav,{texts[k]}\n" for k in range(6)))
    return Job(model, folder / "clips", examples, unlabelled=without(examples, "text"))


def rows_of_text(folder, outputs, nodes, shapes, examples, unlabelled):
    tokenizer = Tokenizer(models.WordPiece({word: number for number, word in enumerate(WORDS)}, unk_token="off"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<over>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    graph = f"(int64[N, length] input_ids, int64[N, length] attention_mask) => ({outputs}) {{ {nodes} }}"
    for name, rows in (("rows.jsonl", examples), ("new.jsonl", unlabelled)):
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = save_model(folder / "model.onnx", graph, shapes)
    return Job(model, folder / "rows.jsonl", examples, folder / "new.jsonl", unlabelled)


PHRASES = ["lamp on", "fan on on", "lamp off", "fan off", "on", "off lamp fan"]


def texts(folder):
    nodes = "a = Gather(table, input_ids) b = ReduceMean<axes = [1], keepdims = 0>(a) logits = Gemm(b, head, bias)"
    examples = [{"text": text, "label": "stärker" if "on" in text else "less"} for text in PHRASES]
    shapes = {"table": (8, 4), "head": (4, 2), "bias": 2}
    return rows_of_text(folder, "float[N, 2] logits", nodes, shapes, examples, without(examples, "label"))


def pairs(folder):
    nodes = "a = Gather(table, input_ids) last_hidden_state = MatMul(a, w)"
    examples = [{"anchor": text, "positive": f"say {text}"} for text in PHRASES]
    outputs, shapes = "float[N, length, 4] last_hidden_state", {"table": (8, 4), "w": (4, 4)}
    return rows_of_text(folder, outputs, nodes, shapes, examples, [{"text": text} for text in PHRASES])


def completions(folder, row=lambda text: {"prompt": text, "completion": "lamp on"}):
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    nodes, shapes = "a = Gather(table, input_ids) logits = MatMul(a, w)", {"table": (8, 6), "w": (6, 8)}
    return rows_of_text(folder, "float[N, length, 8] logits", nodes, shapes, list(map(row, PHRASES)), [])


def chats(folder):
    def chat(text):
        return {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "fan off"}]}

    return completions(folder, chat)


def table(folder):
    """In memory, these are pairs of the model's own input and a label."""
    graph = "(float[N, 2] x) => (float[N, 2] y) { y = Gemm(x, w, b) }"
    model = save_model(folder / "model.onnx", graph, {"w": (2, 2), "b": 2})
    examples = [(np.array([k / 8, k % 3 / 2], "f"), k % 2) for k in range(8)]
    (folder / "table.csv").write_text("a,b,label\n" + "".join(f"{a},{b},{label}\n" for (a, b), label in examples))
    return Job(model, folder / "table.csv", examples, unlabelled=[(inputs,) for inputs, _ in examples])
