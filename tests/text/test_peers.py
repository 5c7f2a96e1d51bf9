"""Tokens beside those of `tokenizers`, and templates beside `jinja2`. Every tokenizer is trained here."""

import itertools
import json
import os
import random
import subprocess
from pathlib import Path

import jinja2.sandbox
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

import regio

PARTS = [
    *["the", "tide", "came", "in", "It's", "we'LL", "aaaaaaa", "slowly", "İstanbul", "Straße", "ΟΔΟΣ", "naïve"],
    *[
        "cafe\u0301",
        "ﬁn²",
        "東京",
        "안녕",
        "мир",
        "🙂",
        "12345",
        "7",
        "€",
        "...",
        "!?",
        "_",
        "-",
        "'",
        "\x00",
        "\u200b",
    ],
    *["<s>", "</s>", "<mask>", "gadget", "WIDGET", "\n", "\r\n", "\t", "\u00a0", "  ", "▁", *" " * 20],
]
CHANCE = random.Random(0)
TEXTS = ["", " ", "a" * 150, *("".join(CHANCE.choices(PARTS, k=12)) for _ in range(300))]
CORPUS = [text.replace("🙂", "").replace("京", "") for text in TEXTS[100:]]  # so that some letters stay unknown
WORDS = r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
FRAME = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def trained(model, normalizer=None, pre_tokenizer=None, post_processor=None, decoder=None, alphabet=(), specials=()):
    tokenizer = Tokenizer(model)
    stages = dict(normalizer=normalizer, pre_tokenizer=pre_tokenizer, post_processor=post_processor, decoder=decoder)
    for name, stage in stages.items():
        if stage is not None:
            setattr(tokenizer, name, stage)
    trainer = trainers.WordPieceTrainer if isinstance(model, models.WordPiece) else trainers.BpeTrainer
    specials = ["<unk>", "<s>", "</s>", *specials]
    tokenizer.train_from_iterator(
        CORPUS, trainer(vocab_size=500, special_tokens=specials, initial_alphabet=list(alphabet), show_progress=False)
    )
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True, normalized=False)])
    tokenizer.add_tokens([AddedToken("gadget", single_word=True), AddedToken("WIDGET")])
    return tokenizer


def byte_level(pre_tokenizer, model=None, **stages):
    alphabet = pre.ByteLevel.alphabet()
    return trained(
        model or models.BPE(), pre_tokenizer=pre_tokenizer, decoder=decoders.ByteLevel(), alphabet=alphabet, **stages
    )


def byte_fallback(**stages):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    model = models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    bytes_ = [f"<0x{byte:02X}>" for byte in range(256)]
    state = json.loads(trained(model, decoder=decoders.Sequence(steps), specials=bytes_, **stages).to_str())
    state["added_tokens"] = [token for token in state["added_tokens"] if token["content"] not in bytes_]
    return Tokenizer.from_str(json.dumps(state))


def word_piece(normalizer, pre_tokenizer):
    return trained(models.WordPiece(unk_token="<unk>"), normalizer, pre_tokenizer, FRAME, decoders.WordPiece())


TOKENIZERS = {
    "digits": lambda: byte_level(pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)])),
    "prefix space": lambda: byte_level(
        pre.ByteLevel(), post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    ),
    "own pattern": lambda: byte_level(
        pre.Sequence([pre.Split(Regex(WORDS), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)]),
        models.BPE(ignore_merges=True),
        normalizer=normalizers.NFC(),
        post_processor=processors.Sequence([processors.ByteLevel(), FRAME]),
    ),
    "prepend": lambda: byte_fallback(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    ),
    "first blank": lambda: byte_fallback(pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False)),
    "metaspace": lambda: trained(
        models.BPE(unk_token="<unk>", fuse_unk=True), normalizers.NFKC(), pre.Metaspace(), None, decoders.Metaspace()
    ),
    "uncased": lambda: word_piece(normalizers.BertNormalizer(), pre.BertPreTokenizer()),
    "cased": lambda: word_piece(normalizers.BertNormalizer(lowercase=False), pre.BertPreTokenizer()),
    "by steps": lambda: word_piece(
        normalizers.Sequence(
            [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
        ),
        pre.Sequence([pre.Whitespace(), pre.Digits(), pre.Punctuation()]),
    ),
    **{
        f"{behavior} {invert}": lambda behavior=behavior, invert=invert: trained(
            models.BPE(unk_token="<unk>"), pre_tokenizer=pre.Split(" ", behavior, invert)
        )
        for behavior, invert in itertools.product(BEHAVIORS, [False, True])
    },
}


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_tokens_and_text_equal_those_of_tokenizers(kind, tmp_path):
    peer = TOKENIZERS[kind]()
    peer.save(str(tmp_path / "tokenizer.json"))
    ours = regio.Tokenizer.load(tmp_path)
    for text in TEXTS:
        ids = peer.encode(text).ids
        assert ours.encode(text) == ids, text
        assert ours.decode(ids) == peer.decode(ids), text


CHAT = {
    "tools": [{"name": "add", "about": 'a "sum"\n', "takes": {"x": 1.5, "y": [None, True, -2], "z": {}}}],
    "messages": [
        {"role": "system", "content": " Be brief.\n"},
        {"role": "user", "content": "é or 東?"},
        {"role": "assistant", "content": "<idea>\nhm</idea>\n\né"},
    ],
}
TEMPLATES = [
    "a\n  {% if true %}\n  b\n  {% endif %}  \nc {% if true %} d {%+ endif +%}\n  {# note #}\n e\r\n\n",
    "a \n {{- 1 -}} \n b \n{%- if true -%}\n c {#- note -#} d{% endif %}\n  {{ 2 }}\n",
    r"""{{ 'a\n\'\u00e9\x41' "b" }}{{ '}}' }}{{ {'k': {'l': 1}}['k'].l }}{{ none }}{{ true }}{{ nothing }}""",
    "{{ 1 + 2 * 3 - -4 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 1 ~ 2 ~ 'a' }} {{ (1 < 2) != (2 >= 3) }} {{ 'a' <= 'b' }}",
    "{{ '' or 'a' }} {{ 1 and [] | length }} {{ not 1 == 2 }} {{ 'a' if 0 else 'b' if 1 else 'c' }}{{ 'd' if none }}",
    "{{ 'b' in 'abc' }} {{ 1 not in (1, 2) }} {{ 'role' in messages[0] }} {{ [1, 'a'] + [2] == [1, 'a', 2] }}",
    "{% for m in messages if m.role != 'user' %}{{ loop.index0 }}{{ loop.revindex }}{{ loop.first }}{{ loop.last }}"
    "{{ loop.length }}{{ loop.previtem is defined }}{{ (loop.nextitem | default({})).role }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for k, v in messages[0].items() %}{{ k }}={{ v }}{% endfor %}",
    "{% set n = namespace(count=0) %}{% set outer = 1 %}{% for i in range(7, 0, -3) %}{{ outer }}"
    "{% set outer = i %}{% set n.count = n.count + outer %}{% endfor %}{{ outer }} {{ n.count }}",
    "{% set t = messages[-2]['content'] if messages | length > 1 else 'short' %}{{ t[1:] }}|{{ t[::-1] }}|"
    "{{ t[-2] }}|{{ t[-99:2] }}|{{ t | length }}|{{ t[9] }}|{{ range(9)[7:1:-2] | join('+') }}",
    "{% for m in messages %}{{ m.content.split('</idea>')[-1].lstrip('\n') }}|{{ m.content | trim }}|"
    "{{ m.content.rstrip() | replace('e', '33', 1) }}{{ m.content.startswith(' ') }}{{ m.content.endswith('é') }}"
    "{{ m.get('name') }}{{ m.get('name', 'x').strip('xy') }}{% endfor %}",
    "{{ tools | tojson }}\n{{ tools | tojson(indent=2) }}{{ ['a', 'b', ''] | reject('equalto', 'a') | select | list"
    " | tojson }}{{ [3, 4] | first }}{{ 'ab' | last }}",
    "{% for v in [none, 1, true, 'a', [], {}, nothing] %}{{ v is none }}{{ v is string }}{{ v is mapping }}"
    "{{ v is not iterable }}{{ v is true }}{{ v is false }}{{ v is undefined }}{{ v is boolean }} {% endfor %}",
    "{% set top = 1 %}{% macro down(n, mark='!') %}{{ n }}{{ mark }}{{ top }}{{ inner }}{% if n %}{{ down(n - 1) }}"
    "{% endif %}{% endmacro %}{% for inner in [2] %}{% set all %} {{ down(inner, mark='?') }} {% endset %}"
    "{{ all | trim }}{% endfor %}",
]


@pytest.mark.parametrize("source", TEMPLATES)
def test_templates_print_what_jinja_prints(source, tmp_path):
    letters = {letter: number for number, letter in enumerate(pre.ByteLevel.alphabet())}
    peer = Tokenizer(models.BPE(letters, []))
    peer.pre_tokenizer, peer.decoder = pre.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    peer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": source}))
    (tmp_path / "chat.jsonl").write_text(json.dumps(CHAT))
    command = [Path(os.environ["REGIO_PROGRAM"]), "tokenize", tmp_path, "--data", tmp_path / "chat.jsonl"]
    row = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    assert peer.decode(row["ids"]) == environment.from_string(source).render(CHAT)
    assert len(row["trains"]) == len(row["ids"])
