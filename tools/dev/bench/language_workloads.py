"""The language models that the benchmark times, their adapters and their text."""

import random
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

RANK, ADAPTED, RATE = 8, ["q_proj", "v_proj"], 3e-4
NEW_TOKENS = 64  # of each timed answer


@dataclass(frozen=True)
class LanguageModel:
    size: str
    budget_mib: int  # about one and a half times its 4-bit file

    @property
    def name(self) -> str:
        return f"SmolLM2-{self.size}"

    @property
    def repository(self) -> str:
        return f"HuggingFaceTB/{self.name}-Instruct"


LANGUAGE_MODELS = [LanguageModel("135M", 128), LanguageModel("360M", 320)]


def paragraphs() -> list[str]:
    """The prose of Python's language reference, which comes with the interpreter: each paragraph once, shuffled."""
    blocks = {" ".join(block.split()) for topic in topics.values() for block in topic.split("\n\n")}
    prose = sorted(block for block in blocks if block[:1].isupper() and block.endswith("."))
    random.Random(0).shuffle(prose)
    return prose


def passages(onnx_file: Path, length: int, count: int) -> list[str]:
    """Successive pieces of that prose, each of `length` tokens by the tokenizer beside the file."""
    tokenizer = tokenizer_of(onnx_file)
    ids = tokenizer.encode(" ".join(paragraphs())).ids
    pieces = (tokenizer.decode(ids[start : start + length]) for start in range(0, len(ids), length))
    # A cut inside a word or a character can change the tokens.
    exact = [piece for piece in pieces if len(tokenizer.encode(piece).ids) == length]
    if len(exact) < count:
        raise ValueError(f"the text has {len(exact)} passages of {length} tokens, and {count} are needed")
    return exact[:count]


def tokenizer_of(onnx_file: Path) -> Tokenizer:
    return Tokenizer.from_file(str(onnx_file.with_name("tokenizer.json")))


def chats(system_prompt: str) -> list[dict[str, object]]:
    """Eight short requests and answers, as in tool calling."""
    cities = ["Oslo", "Lima", "Cairo", "Hanoi", "Perth", "Quebec", "Nairobi", "Lisbon"]
    return [
        {
            "system": system_prompt,
            "instruction": f"{city}: will it rain today?",
            "output": f'forecast("{city}", days=1)',
        }
        for city in cities
    ]
