"""From a file of chats to an answer, in Python and on the command line."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import regio

WORDS = ["<over>", "ask", "say", "lamp", "fan", "on", "off"]
TEMPLATE = (
    "{% for m in messages %}{{ 'ask' if m.role == 'user' else 'say' }} {{ m.content }} <over> {% endfor %}"
    "{{ 'say' if add_generation_prompt }}"
)
BIGRAMS = """<ir_version: 8, opset_import: ["" : 17]>
g (int64[batch, length] input_ids) => (float[batch, length, 7] logits) { logits = Gather(table, input_ids) }"""


@pytest.fixture
def folder(tmp_path):
    tokenizer = Tokenizer(models.WordPiece({word: number for number, word in enumerate(WORDS)}, unk_token="off"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<over>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    (tmp_path / "chats.jsonl").write_text(json.dumps({"prompt": "fan", "completion": "lamp on"}))
    model = onnx.parser.parse_model(BIGRAMS)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((7, 7), "f"), "table"))
    (tmp_path / "onnx").mkdir()
    onnx.save(model, tmp_path / "onnx/model.onnx")
    return tmp_path


def test_python(folder):
    model, tokenizer = regio.Model.load(folder / "onnx/model.onnx"), regio.Tokenizer.load(folder)
    chats = regio.TextData.load(folder / "chats.jsonl", model, tokenizer)
    trainer = regio.Trainer(model, train_pattern="table", learning_rate=0.5, steps=10)
    assert trainer.evaluate(chats).loss == pytest.approx(np.log(7))
    assert trainer.fit(chats, validation=chats).after.accuracy == 1

    generator, heard = regio.Generator(trainer.model(), tokenizer), []
    answer = generator.generate("fan", on_token=lambda token, text: heard.append((token, text)))
    assert (answer.text, answer.tokens, answer.ending) == (" lamp on", [3, 5, 0], "end_token")
    assert heard == [(3, " lamp"), (5, " on"), (0, "")]
    assert generator.generate([{"role": "user", "content": "fan"}], max_tokens=1).ending == "max_tokens"
    assert generator.generate([2], cancelled=lambda: True).ending == "cancelled"
    assert regio.Generator(trainer.model()).generate([2], end_tokens=[5]).tokens == [3, 5]
    with pytest.raises(ZeroDivisionError):
        generator.generate("fan", on_token=lambda token, text: 1 / 0)


def with_scores(folder, scores, **settings):
    """Writes a model whose scores are the same after every token, with these settings of generation."""
    model = onnx.parser.parse_model(BIGRAMS)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([scores] * 7, "f"), "table"))
    onnx.helper.set_model_props(model, {f"regio.generation.{name}": str(value) for name, value in settings.items()})
    onnx.save(model, folder / "scores.onnx")
    return regio.Generator(regio.Model.from_bytes(model.SerializeToString()), threads=1)


def test_the_repetition_penalty_counts_each_token_once(folder):
    generator = with_scores(folder, [8, 7, 5, 3, -9, -9, -9], repetition_penalty=2)
    assert generator.generate([1], max_tokens=4).tokens == [0, 2, 0, 0]
    assert generator.generate([1], max_tokens=2, repetition_penalty=1).tokens == [0, 0]
    negative = with_scores(folder, [-2, -3, -5, -9, -9, -9, -9], repetition_penalty=2)
    assert negative.generate([0], max_tokens=2).tokens == [1, 0]


def test_top_k_comes_before_top_p_and_options_before_the_model(folder):
    generator = with_scores(folder, np.log([0.3, 0.2, 0.15, 0.15, 0.1, 0.05, 0.05]), temperature=1, top_k=2)

    def drawn(**options):
        return set(generator.generate([0], max_tokens=200, **options).tokens)

    assert drawn() == {0, 1}
    assert drawn(top_k=3) == {0, 1, 2, 3}
    assert drawn(top_k=0) == set(range(7))
    assert drawn(top_p=0.55) == drawn(temperature=0) == {0}


def test_unsupported_settings_are_refused_by_name(folder):
    generator = with_scores(folder, [0, 0, 0, 1, 0, 0, 0], unsupported="num_beams")
    with pytest.raises(regio.UnsupportedError, match=r"num_beams.* ignore_unsupported"):
        generator.generate([0])
    assert generator.generate([0], max_tokens=1, ignore_unsupported=True).tokens == [3]
    words = [os.environ["REGIO_PROGRAM"], "generate", folder / "scores.onnx", "--prompt", "fan", "--max-tokens", "2"]
    assert "--ignore-unsupported" in subprocess.run(words, text=True, capture_output=True, check=False).stderr
    flags = ["--ignore-unsupported", "--temperature", "9", "--top-k", "1", "--memory-budget", "1GiB"]
    assert subprocess.check_output([*words, *flags], text=True) == " lamp lamp\n"


def test_command_line(folder):
    def regio_prints(command, *flags):
        words = [os.environ["REGIO_PROGRAM"], command, "onnx/model.onnx", *flags]
        return subprocess.run(words, cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout

    recipe = ["--train", "table", "--lr", "0.5", "--steps", "10", "--tokenizer", ".", "--max-length", "8"]
    regio_prints("finetune", "--data", "chats.jsonl", *recipe, "--save-adapter", "tuned")
    assert regio_prints("generate", "--adapter", "tuned", "--prompt", "fan") == " lamp on\n"
    answer = json.loads(regio_prints("generate", "--adapter", "tuned", "--prompt", "lamp", "--raw", "--json"))
    assert (answer["text"], answer["tokens"], answer["ending"]) == (" on", [5, 0], "end_token")
