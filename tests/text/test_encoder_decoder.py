"""An encoder and a decoder as one model, in each of the forms that Optimum exports."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from regio import Generator, Model, Predictor, Trainer

WORDS = ["<pad>", "<over>", "lamp", "fan", "door", "on", "off", "now"]
ROWS = {"lamp": "on on off", "fan": "off now", "door now": "door door door on"}
WIDTH, CONTEXT = 16, 12
CHANCE = np.random.default_rng(0)
SHAPES = {"table": (len(WORDS), WIDTH), "places": (CONTEXT, WIDTH)} | dict.fromkeys("eqkvQKV", (WIDTH, WIDTH))
WEIGHTS = {name: CHANCE.normal(0, 0.4, shape).astype("f") for name, shape in SHAPES.items()}
NUMBERS = {
    "zero": 0,
    "one": 1,
    "two": 2,
    "second": [1],
    "middle": [1, 2],
    "unit": np.float32(1),
    "low": np.float32(-1e9),
}

CACHES = [f"0.{side}.{kind}" for side in ("decoder", "encoder") for kind in ("key", "value")]
IDS = "int64[batch, length] input_ids"
SOURCE = f"float[batch, source, {WIDTH}] encoder_hidden_states, int64[batch, source] encoder_attention_mask"
PASTS = ", ".join(f'float[batch, 1, past, {WIDTH}] "past_key_values.{name}"' for name in CACHES)
LOGITS = f"float[batch, length, {len(WORDS)}] logits"


def presents(names):
    return ", ".join([LOGITS] + [f'float[batch, 1, total, {WIDTH}] "present.{name}"' for name in names])


def decoder_nodes(has_past):
    """As Whisper's, the one with a past has no mask, and reads its position off the past's shape."""
    first = """
        start = Identity(zero)
        "present.0.decoder.key" = Identity(keys)
        "present.0.decoder.value" = Identity(values)
        encoded = Unsqueeze(encoder_hidden_states, second)
        "present.0.encoder.key" = MatMul(encoded, K)
        "present.0.encoder.value" = MatMul(encoded, V)
        source_keys = Identity("present.0.encoder.key")
        source_values = Identity("present.0.encoder.value")"""
    cached = """
        past_shape = Shape("past_key_values.0.decoder.key")
        start = Gather(past_shape, two)
        "present.0.decoder.key" = Concat<axis = 2>("past_key_values.0.decoder.key", keys)
        "present.0.decoder.value" = Concat<axis = 2>("past_key_values.0.decoder.value", values)
        source_keys = Identity("past_key_values.0.encoder.key")
        source_values = Identity("past_key_values.0.encoder.value")"""
    causal = """
        rows = Unsqueeze(positions, second)
        sees = GreaterOrEqual(rows, positions)
        seen = Where(sees, scores, low)"""
    lines = (cached if has_past else first).strip().splitlines()
    return f"""{" ".join(lines[: 1 + has_past])}
        shape = Shape(input_ids)
        count = Gather(shape, one)
        end = Add(start, count)
        positions = Range(start, end, one)
        words = Gather(table, input_ids)
        offsets = Gather(places, positions)
        sum = Add(words, offsets)
        x = Unsqueeze(sum, second)
        queries = MatMul(x, q)
        keys = MatMul(x, k)
        values = MatMul(x, v)
        {" ".join(lines[1 + has_past :])}
        turned = Transpose<perm = [0, 1, 3, 2]>("present.0.decoder.key")
        scores = MatMul(queries, turned)
        {"seen = Identity(scores)" if has_past else causal}
        shares = Softmax(seen)
        mixed = MatMul(shares, "present.0.decoder.value")
        y = Add(x, mixed)
        asks = MatMul(y, Q)
        source_turned = Transpose<perm = [0, 1, 3, 2]>(source_keys)
        source_scores = MatMul(asks, source_turned)
        flags = Cast<to = 9>(encoder_attention_mask)
        counts = Unsqueeze(flags, middle)
        source_seen = Where(counts, source_scores, low)
        source_shares = Softmax(source_seen)
        heard = MatMul(source_shares, source_values)
        z = Add(y, heard)
        flat = Squeeze(z, second)
        head = Transpose(table)
        logits = MatMul(flat, head)"""


def save(path, inputs, outputs, nodes, renamed=""):
    """The weights in `renamed` get other names, as an exporter numbers them anew in each file."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g ({inputs}) => ({outputs}) {{ {nodes} }}'
    )
    branches = [held.g for node in model.graph.node for held in node.attribute if node.op_type == "If"]
    every_node = [node for graph in [model.graph, *branches] for node in graph.node]
    for name, value in (WEIGHTS | NUMBERS).items():
        if any(name in node.input for node in every_node):
            stored = name + "_2" if name in list(renamed) else name
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value), stored))
            for node in every_node:
                node.input[:] = [stored if each == name else each for each in node.input]
    onnx.save(model, path)


def model_folder(folder, form, **settings):
    (files := folder / "onnx").mkdir(parents=True)
    tokenizer = Tokenizer(models.WordPiece({word: number for number, word in enumerate(WORDS)}, unk_token="<pad>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece()
    tokenizer.post_processor = processors.TemplateProcessing("$A <over>", special_tokens=[("<over>", 1)])
    tokenizer.add_special_tokens(WORDS[:2])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": CONTEXT, "pad_token_id": 0}))
    (folder / "generation_config.json").write_text(
        json.dumps({"decoder_start_token_id": 0, "eos_token_id": 1} | settings)
    )
    (folder / "rows.jsonl").write_text("\n".join(json.dumps({"prompt": a, "completion": b}) for a, b in ROWS.items()))

    encoder = "words = Gather(table, input_ids) last_hidden_state = MatMul(words, e)"
    result = f"float[batch, length, {WIDTH}] last_hidden_state"
    save(files / "encoder_model.onnx", f"{IDS}, int64[batch, length] attention_mask", result, encoder)
    if form == "merged":
        unused = " ".join(f'"present.{name}" = Identity(unit)' for name in CACHES[2:])
        names = ", ".join(["logits"] + [f'"present.{name}"' for name in CACHES])
        choice = f"""{names} = If(use_cache_branch) <
            then_branch = cached () => ({presents(CACHES)}) {{ {decoder_nodes(True)} {unused} }},
            else_branch = first () => ({presents(CACHES)}) {{ {decoder_nodes(False)} }}>"""
        inputs = f"{IDS}, {SOURCE}, {PASTS}, bool[1] use_cache_branch"
        save(files / "decoder_model_merged.onnx", inputs, presents(CACHES), choice)
    else:
        save(files / "decoder_model.onnx", f"{IDS}, {SOURCE}", presents(CACHES), decoder_nodes(False))
    if form == "split":
        inputs = f"{IDS}, {SOURCE}, {PASTS}"
        save(files / "decoder_with_past_model.onnx", inputs, presents(CACHES[:2]), decoder_nodes(True), "qkvQ")
    return folder


def regio(*words, fails=False):
    done = subprocess.run([os.environ["REGIO_PROGRAM"], *map(str, words)], text=True, capture_output=True, check=False)
    assert (done.returncode != 0) == fails, done.stderr
    return done.stderr if fails else done.stdout


def generated(folder, prompt, *flags):
    return json.loads(regio("generate", folder, "--prompt", prompt, "--json", *flags))


def ids_of(text):
    return [WORDS.index(word) for word in text.split()] + [1]


def reference_scores(folder, prompt, tokens):
    """The scores before each of `tokens`, as another runtime gets them from the files: through the cache."""
    files = {file.stem: ReferenceEvaluator(str(file)) for file in folder.glob("onnx/*.onnx")}
    first = files.get("decoder_model_merged") or files["decoder_model"]
    later = files.get("decoder_with_past_model", first)
    source = np.array([ids_of(prompt)])
    encoded = files["encoder_model"].run(None, {"input_ids": source, "attention_mask": source > 0})[0]
    feeds = {"encoder_hidden_states": encoded, "encoder_attention_mask": np.ones_like(source)}
    text, scores = [0, *tokens], []
    for at in range(len(tokens)):
        has_past = at > 0 and any(name.startswith("past") for name in later.input_names)
        feeds |= {"input_ids": np.array([text[at * has_past : at + 1]]), "use_cache_branch": np.array([has_past])}
        logits, *caches = (later if has_past else first).run(None, feeds)
        feeds |= {f"past_key_values.{CACHES[k]}": caches[k] for k in range(2 if has_past else 4)}
        scores.append(logits[0, -1])
    return np.array(scores)


def reference_loss(folder, opening=""):
    losses = []
    for prompt, completion in ROWS.items():
        scores = reference_scores(folder, prompt, target := ids_of(opening + completion))
        losses += list(np.log(np.exp(scores).sum(1)) - scores[range(len(target)), target])
    return np.mean(losses)


@pytest.mark.parametrize("form", ["merged", "split", "alone"])
def test_decoding_follows_the_files_and_their_settings(tmp_path, form):
    settings = {
        "suppress_tokens": [0, 1],
        "begin_suppress_tokens": [2, 3, 4, 5, 6],
        "forced_decoder_ids": [[1, None], [2, 3]],
    }
    answer = generated(folder := model_folder(tmp_path, form, **settings), "door now")
    assert (answer["ending"], len(answer["tokens"]), answer["tokens"][1:3]) == ("context_full", CONTEXT, [3, 7])
    best = 2 + reference_scores(folder, "door now", answer["tokens"])[:, 2:].argmax(1)
    assert [best[0], 3, 7, *best[3:]] == answer["tokens"]


@pytest.mark.parametrize("flags", [["--lora", 8], [], ["--lora", 8, "--lora-on", "."]], ids=str)
@pytest.mark.parametrize("form", ["merged", "split"])
def test_what_trains_reaches_every_copy(tmp_path, form, flags):
    folder, tuned = model_folder(tmp_path / "base", form), tmp_path / "tuned"
    rows, adapter = folder / "rows.jsonl", tmp_path / "adapter.safetensors"
    recipe = ["--data", rows, "--lr", 0.02, "--steps", 150, "--threads", 1, *flags]
    regio("finetune", folder, *recipe, "--out", tuned, "--save-adapter", adapter)

    for model in [tuned], [folder, "--adapter", adapter]:
        assert [json.loads(line)["text"] for line in regio("predict", *model, rows, "--json").splitlines()] == [
            *ROWS.values()
        ]
    found = json.loads(regio("eval", tuned, "--data", rows, "--json"))
    assert (found["wer"], found["loss"]) == (0, pytest.approx(reference_loss(tuned), abs=1e-4))

    def encoder_weights(path):
        return [
            onnx.numpy_helper.to_array(each).tolist()
            for each in onnx.load(path / "onnx/encoder_model.onnx").graph.initializer
        ]

    assert (encoder_weights(tuned) == encoder_weights(folder)) == ("--lora-on" not in flags)


def test_a_completion_starts_with_the_forced_tokens(tmp_path):
    folder = model_folder(tmp_path, "merged", forced_bos_token_id=WORDS.index("now"))
    found = json.loads(regio("eval", folder, "--data", folder / "rows.jsonl", "--json"))
    assert found["loss"] == pytest.approx(reference_loss(folder, "now "), rel=1e-4)


def test_generate_gives_the_encoder_the_plain_prompt_as_predict_does(tmp_path):
    (model_folder(tmp_path, "merged") / "chat_template.jinja").write_text("on off {{ messages[0].content }} now")
    assert generated(tmp_path, "fan")["prompt_tokens"] == len(ids_of("fan"))


def test_a_decoder_without_a_mask_sees_no_padding(tmp_path):
    folder = model_folder(tmp_path, "alone", suppress_tokens=[0, 1])
    nodes = decoder_nodes(False).replace("Where(counts, source_scores, low)", "Identity(source_scores)")
    nodes = nodes.replace("Cast<to = 9>(encoder_attention_mask)", "Cast<to = 9>(input_ids)")
    inputs = f"{IDS}, float[batch, source, {WIDTH}] encoder_hidden_states"
    save(folder / "onnx/decoder_model.onnx", inputs, presents(CACHES), nodes)
    for prompt in ROWS:
        tokens = generated(folder, prompt)["tokens"]
        assert list(2 + reference_scores(folder, prompt, tokens)[:, 2:].argmax(1)) == tokens


def test_a_folder_is_saved_beside_other_files_and_never_over_them(tmp_path):
    folder, tuned = model_folder(tmp_path / "base", "merged"), tmp_path / "tuned"

    def finetune(model, out, **expected):
        return regio(
            "finetune", model, "--data", folder / "rows.jsonl", "--lora", 2, "--steps", 2, "--out", out, **expected
        )

    def names_in(path):
        return {file.relative_to(path).as_posix() for file in path.rglob("*")}

    finetune(folder, tuned)
    assert names_in(tuned) == names_in(folder) - {"rows.jsonl"}
    (tuned / "rows.jsonl").write_text("mine")
    (tuned / "chat_template.jinja").write_text("of an earlier model")
    finetune(folder, tuned)
    assert (names_in(tuned), (tuned / "rows.jsonl").read_text()) == (names_in(folder), "mine")
    finetune(tuned, again := tmp_path / "again")
    assert json.loads(regio("eval", again, "--data", folder / "rows.jsonl", "--json"))["loss"] == pytest.approx(
        reference_loss(again), rel=1e-4
    )

    assert "input model" in finetune(tuned, tuned, fails=True)
    assert "another model" in finetune(tuned, folder, fails=True)
    assert "as a folder" in finetune(folder, tmp_path / "tuned.onnx", fails=True)
    (tmp_path / "config.json").write_text("{}")
    assert "replace its config.json" in finetune(folder, tmp_path, fails=True)
    (tmp_path / "config.json").rename(tmp_path / "vocab.txt")
    assert "vocab.txt would apply" in finetune(folder, tmp_path, fails=True)


def test_what_does_not_fit_is_named(tmp_path):
    folder = model_folder(tmp_path, "split")
    (rows := tmp_path / "bad.jsonl").write_text('{"prompt": "fan", "completion": "on"}\n{"text": "fan"}')
    assert "line 2" in regio("eval", folder, "--data", rows, fails=True)

    cached = onnx.load(file := folder / "onnx/decoder_with_past_model.onnx")
    cached.graph.initializer[2].CopyFrom(onnx.numpy_helper.from_array(WEIGHTS["q"] + 1, "q_2"))
    onnx.save(cached, file)
    assert '"q_2"' in regio("generate", folder, "--prompt", "fan", fails=True)


def test_python_tunes_and_answers_as_the_command_does(tmp_path):
    folder, tuned = model_folder(tmp_path / "base", "merged"), tmp_path / "tuned"
    flags = ["--data", folder / "rows.jsonl", "--val", folder / "rows.jsonl", "--lr", 0.01, "--steps", 3, "--json"]
    wanted = json.loads(regio("finetune", folder, *flags, "--out", tuned))["after"]
    rows = [{"prompt": prompt, "completion": completion} for prompt, completion in ROWS.items()]
    trainer = Trainer(Model.load(folder), rows, learning_rate=0.01, steps=3)
    after = trainer.fit(validation=rows).after
    assert (after.loss, after.wer) == (wanted["loss"], wanted["wer"])
    generator, answer = Generator(trainer.model()), generated(tuned, "door now")
    assert generator.generate("door now").tokens == generator.generate(ids_of("door now")).tokens == answer["tokens"]
    assert Predictor(trainer.model()).predict({"prompt": "door now"})[0].text == answer["text"].strip()
