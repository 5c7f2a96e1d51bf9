"""Tokens beside those of `tokenizers`, and templates beside `jinja2`. Every tokenizer is trained here."""

import itertools
import json
import os
import random
import struct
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


def replacements(table):
    """SentencePiece's double array, for keys of one byte. Each node's children have a block of 256 units."""
    units, texts = [256 << 10] + [0] * (256 * (len(table) + 2) - 1), b""
    for block, (key, text) in enumerate(table.items(), 2):
        node = 256 ^ ord(key)
        units[node] = (node ^ 256 * block) << 10 | 1 << 8 | ord(key)
        units[256 * block] = 1 << 31 | len(texts)
        texts += text.encode() + b"\0"
    return normalizers.Precompiled(struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + texts)


def unigram(fallback, pre_tokenizer):
    """The pieces of a BPE, with scores of 17 digits, whose last bits decide between equal cuts."""
    pieces = sorted(trained(models.BPE(), pre_tokenizer=pre.Metaspace()).get_vocab(False).keys() - {"<unk>"})
    pieces += [f"<0x{byte:02X}>" for byte in range(256 * fallback)]
    chance = random.Random(1)
    scores = [(piece, -chance.randrange(2**22, 2**24) / 2**20) for piece in ["<unk>", *pieces]]
    tokenizer = Tokenizer(models.Unigram(scores, 0, fallback))
    tokenizer.normalizer = replacements({"\r": " ", "e": "é", "7": ""})
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.Sequence([decoders.Metaspace(), *[decoders.ByteFallback()] * fallback])
    return Tokenizer.from_str(tokenizer.to_str())


TOKENIZERS = {
    "unigram": lambda: unigram(False, pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])),
    "unigram of bytes": lambda: unigram(True, pre.Metaspace(split=False)),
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
        if text.lstrip().startswith("<s>") and ids[:2] == [1, 1]:
            continue  # the peer has doubled the start token
        assert ours.encode(text) == ids, text
        assert ours.decode(ids) == peer.decode(ids), text


def tokenized(folder, *rows):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = [Path(os.environ["REGIO_PROGRAM"]), "tokenize", folder, "--data", folder / "rows.jsonl"]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return [json.loads(line) for line in lines]


PAIR_FRAMES = [
    None,
    processors.BertProcessing(("</s>", 2), ("<s>", 1)),
    processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
    processors.TemplateProcessing("$A </s>", "$B </s> $A:1 <s>:2", [("<s>", 1), ("</s>", 2)]),
]


@pytest.mark.parametrize("frame", PAIR_FRAMES)
def test_pairs_equal_those_of_tokenizers(frame, tmp_path):
    peer = byte_level(pre.ByteLevel(), post_processor=frame)
    peer.save(str(tmp_path / "tokenizer.json"))
    [row] = tokenized(tmp_path, {"sentence1": "the tide", "sentence2": "came in"})
    assert row["ids"] == peer.encode("the tide", "came in").ids


PATTERNS = [
    *[r"[^\s[.,]]+", r"[\p{L}&&[^\p{Han}]]+", r"[^a-z&&[^b]]", r"[a\-c-]", r"[[:alpha:]]+", r"\p{Han}+", r"\P{^L}"],
    *[r"\h+", r"[^\H]", r"\w+", r"[\w]+", r"\s+", r"[^\S\n]", r"\v", r"\u6771"],
    *[r"(?=(\d\d)+$)", r"\b", r"\B", "^", "$", r".\Z", "a*", "|a"],
    *["a{,2}", r"\d{1,2}+", r"\d{2}?", r"\d{1,2}?", "a{", "(?m).", "a(?i)b|s", "(?i:[sk])"],
]
LETTERS = "abcAFSsk12 .,-{\n\r\x0b\x85\u180e_éſ²東。あ\u0301"


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_match_as_in_oniguruma(pattern, tmp_path):
    tokens = ["?", "|", *LETTERS, *("##" + letter for letter in "|" + LETTERS)]
    chance = random.Random(0)
    texts = ["12121", "aaab\n", *("".join(chance.choices(LETTERS, k=6)) for _ in range(200))]
    for stage, made in [
        ("normalizer", normalizers.Replace(Regex(pattern), "|")),
        *(("pre_tokenizer", pre.Split(Regex(pattern), behavior)) for behavior in BEHAVIORS),
    ]:
        peer = Tokenizer(models.WordPiece({token: number for number, token in enumerate(tokens)}, unk_token="?"))
        setattr(peer, stage, made)
        peer.save(str(tmp_path / "tokenizer.json"))
        ours = regio.Tokenizer.load(tmp_path)
        assert [ours.encode(text) for text in texts] == [peer.encode(text).ids for text in texts]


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
    "{% for a in range(5) %}{% for b in 'xyz' %}{% if b == 'y' %}{% break %}{% endif %}{{ b }}{% endfor %}"
    "{% if a is odd %}{% continue %}{% endif %}{{ a }}{% endfor %}{% set a, b = 'xy' %}{{ b }}{{ 1 <= 2 < 2 }}",
    "{{ messages | selectattr('role', 'in', ['user', 'system']) | map(attribute='role') | map('upper') | join('+') }}"
    "{{ messages | rejectattr('role', '==', 'user') | list | count }}{{ messages | selectattr('name') | list }}"
    "{{ tools | map(attribute='takes.y.2') | list }}{{ messages | join(',', attribute='role') | safe }}",
    "{{ {'b': 1, 'C': 0, 'a': 2} | dictsort | map('first') | join }}{{ {'b': 1, 'a': 2} | dictsort(by='value') | tojson"
    " }}{{ ['b', 'C', 'a', 'c'] | unique | sort(reverse=true) }}{{ [2, 3, 1] | max }}{{ 'abc' | reverse }}",
    """{{ tools }}{{ ["it's", '"\\t\\x01é'] }}{{ tools | tojson(sort_keys=true, separators=(',', ':')) }}"""
    "{{ 'é🙂' | tojson(ensure_ascii=true) }}{{ tools | tojson(indent=1) | indent(2, first=true) }}",
    "{{ 1.5 * 2 }} {{ 7 / 2 }} {{ '08' | int + 1 }} {{ 'x' | int }} {{ '2' | float }} {{ 1 is integer }}"
    "{{ 1.0 is number }}{{ 1 is sameas true }}{{ '-' * 3 }}{{ 'straße ÉÉ' | capitalize }}{{ 'ß'.upper() }}",
    "{{ ' a  b '.split() }}{{ 'ab'.startswith(('x', 'a')) }}{{ '+'.join(messages[0].keys()) }}"
    "{{ {'items': {'type': 1}}.items.type is defined }}{{ {'items': {'type': 1}}['items'].type }}",
]


@pytest.mark.parametrize("source", TEMPLATES)
def test_templates_print_what_jinja_prints(source, tmp_path):
    letters = {letter: number for number, letter in enumerate(pre.ByteLevel.alphabet())}
    peer = Tokenizer(models.BPE(letters, []))
    peer.pre_tokenizer, peer.decoder = pre.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    peer.save(str(tmp_path / "tokenizer.json"))
    source = "{{ tools | tojson }}{{ messages | tojson }}\n" + source  # nothing may be left out
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": source}))
    [row] = tokenized(tmp_path, CHAT)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **style: json.dumps(value, **{"ensure_ascii": False} | style)
    assert peer.decode(row["ids"]) == environment.from_string(source).render(CHAT)
    assert len(row["trains"]) == len(row["ids"])
