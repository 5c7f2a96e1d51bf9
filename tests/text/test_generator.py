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


def test_command_line(folder):
    def regio_prints(command, *flags):
        words = [os.environ["REGIO_PROGRAM"], command, "onnx/model.onnx", *flags]
        return subprocess.run(words, cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout

    recipe = ["--train", "table", "--lr", "0.5", "--steps", "10", "--tokenizer", ".", "--max-length", "8"]
    regio_prints("finetune", "--data", "chats.jsonl", *recipe, "--save-adapter", "tuned")
    assert regio_prints("generate", "--adapter", "tuned", "--prompt", "fan") == " lamp on\n"
    answer = json.loads(regio_prints("generate", "--adapter", "tuned", "--prompt", "lamp", "--raw", "--json"))
    assert (answer["text"], answer["tokens"], answer["ending"]) == (" on", [5, 0], "end_token")
