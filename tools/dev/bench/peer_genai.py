"""ONNX Runtime GenAI: its builder, which writes the file that regio runs too, and its generation."""

import json
import logging
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnxruntime_genai as genai
from language_workloads import NEW_TOKENS
from measuring import Figures, generation_ms


def build(source: Path, folder: Path) -> None:
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        sys.argv[1:] = [
            "-i",
            str(source),
            "-o",
            f"{scratch}/built",
            "-c",
            f"{scratch}/cache",
            "-p",
            "int4",
            "-e",
            "cpu",
        ]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
        Path(scratch, "built").rename(folder)


def greedy_tokens(onnx_file: Path, prompt: list[int], threads: int) -> Iterator[int]:
    config = genai.Config(str(onnx_file.parent))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model, length = genai.Model(config), len(prompt) + NEW_TOKENS
    search = genai.GeneratorParams(model)
    search.set_search_options(do_sample=False, min_length=length, max_length=length)
    generator = genai.Generator(model, search)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
        yield generator.get_next_tokens()[0]


def generation(onnx_file: Path, prompt: list[int], threads: int) -> Figures:
    return generation_ms(greedy_tokens(onnx_file, prompt, threads), NEW_TOKENS)
