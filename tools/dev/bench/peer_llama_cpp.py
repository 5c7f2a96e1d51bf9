"""llama.cpp: its Q4_0 file, and its generation through the C API, since the Python class has other defaults."""

import itertools
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import llama_cpp as llama
from language_workloads import NEW_TOKENS
from measuring import Figures, generation_ms
from tokenizers import Tokenizer

# Vector instructions as Linux names them, and as llama.cpp does.
INSTRUCTIONS = {
    "avx2": "AVX2",
    "fma": "FMA",
    "f16c": "F16C",
    "avx_vnni": "AVX_VNNI",
    "avx512f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "asimd": "NEON",
    "asimddp": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}

logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
llama.llama_backend_init()


def missing_instructions() -> list[str]:
    """Those that the processor has and this build does not use."""
    present = Path("/proc/cpuinfo").read_text().split()
    used = re.findall(r"(\w+) = 1\b", llama.llama_print_system_info().decode())
    return [name for flag, name in INSTRUCTIONS.items() if flag in present and name not in used]


def build(source: Path, path: Path) -> None:
    import gguf_writer  # here, since it loads PyTorch

    settings = llama.llama_model_quantize_default_params()
    settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        floats, quantised = Path(scratch, "float32.gguf"), Path(scratch, "q4_0.gguf")
        gguf_writer.write(source, floats)
        if llama.llama_model_quantize(bytes(floats), bytes(quantised), settings):
            raise RuntimeError(f"llama.cpp cannot quantise {source}")
        require_sense(quantised, Tokenizer.from_file(str(source / "tokenizer.json")))
        quantised.rename(path)


def require_sense(path: Path, tokenizer: Tokenizer) -> None:
    prompt = tokenizer.encode("Monday, Tuesday, Wednesday, Thursday,").ids
    answer = tokenizer.decode(list(itertools.islice(greedy_tokens(path, prompt, 1), 8)))
    if not re.search("Friday.*Saturday.*Sunday", answer):
        raise ValueError(f"the converted model continues the days of the week with {answer!r}")


def greedy_tokens(path: Path, prompt: list[int], threads: int) -> Iterator[int]:
    with ExitStack() as cleanup:
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        if not model:
            raise RuntimeError(f"it cannot load {path}")
        cleanup.callback(llama.llama_model_free, model)
        settings = llama.llama_context_default_params()
        settings.n_ctx = len(prompt) + NEW_TOKENS
        settings.n_threads = settings.n_threads_batch = threads
        context, sampler = llama.llama_init_from_model(model, settings), llama.llama_sampler_init_greedy()
        cleanup.callback(llama.llama_free, context)
        cleanup.callback(llama.llama_sampler_free, sampler)
        unread = prompt
        while True:
            tokens = (llama.llama_token * len(unread))(*unread)
            if status := llama.llama_decode(context, llama.llama_batch_get_one(tokens, len(unread))):
                raise RuntimeError(f"llama_decode gives status {status}")
            unread = [llama.llama_sampler_sample(sampler, context, -1)]
            yield unread[0]


def generation(path: Path, prompt: list[int], threads: int) -> Figures:
    return generation_ms(greedy_tokens(path, prompt, threads), NEW_TOKENS)
