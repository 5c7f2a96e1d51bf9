"""Teaches whisper-tiny a voice's own words beside PEFT, transcribes beside ONNX Runtime, and prints the table.

Needs espeak-ng, sox, and the packages onnxruntime, peft, torch and transformers. Run nothing else meanwhile.
"""

import argparse
import csv
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
import wave
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isolation import isolated
from measuring import own_status_mib
from regio_cli import Regio

CHECKPOINT, EXPORT = "openai/whisper-tiny", "Xenova/whisper-tiny"
NETWORKS = ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"]
RANK, BATCH, PEFT_RATE = 8, 4, 1e-3
DECODER_LAYERS = r".*decoder.*(_proj|fc\d)"
MOST_TOKENS = 100

PARTS = ["Vextrolin", "Quorbanite", "Selmidrax", "Trenzovar", "Palduvine", "Korvexil"]
PLACES = ["Aldwincle", "Brancepeth", "Cwmbran", "Drumnadrochit"]
SENTENCES = [
    "Order more {} for {}.",
    "Has the {} reached {} yet?",
    "Move the {} out of {} today.",
    "There is no {} left in {}.",
    "Count the {} at {} again.",
]


class Outcome(NamedTuple):
    texts: list[str]
    seconds: float
    mib: float


def speak(folder: Path, lines: list[str]) -> None:
    folder.mkdir()
    with (folder / "metadata.csv").open("w", newline="") as table:
        rows = csv.writer(table)
        rows.writerow(["file_name", "transcription"])
        for number, line in enumerate(lines):
            voice = ["espeak-ng", "-v", "en-gb-scotland", "-s", str(140 + 5 * (number % 5)), "--stdout", line]
            sound = subprocess.run(voice, check=True, capture_output=True).stdout
            name = f"{number:03}.wav"
            resample = ["sox", "-R", "-V1", "-G", "-t", "wav", "-", "-r", "16000", str(folder / name)]
            subprocess.run(resample, input=sound, check=True)
            rows.writerow([name, line])


def word_error_rate(lines: list[str], texts: list[str]) -> float:
    errors = words = 0
    for line, text in zip(lines, texts, strict=True):
        said, heard = (re.findall(r"\w+(?:'\w+)*", sentence.lower()) for sentence in (line, text))
        costs = np.add.outer(np.arange(len(said) + 1), np.arange(len(heard) + 1))
        for i, j in itertools.product(range(len(said)), range(len(heard))):
            costs[i + 1, j + 1] = min(costs[i, j] + (said[i] != heard[j]), costs[i, j + 1] + 1, costs[i + 1, j] + 1)
        errors, words = errors + int(costs[-1, -1]), words + len(said)
    return errors / words


def spectrograms(folder: Path) -> Any:
    import transformers  # each peer's process imports this file again, and should hold only its own packages

    sounds = []
    for path in sorted(folder.glob("*.wav")):
        with wave.open(str(path)) as clip:
            sounds.append(np.frombuffer(clip.readframes(clip.getnframes()), np.int16) / np.float32(32768))
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(CHECKPOINT)
    return np.stack([extractor(sound, sampling_rate=16000).input_features[0] for sound in sounds])


def peft_tuning(work: Path, lines: list[str], steps: int, threads: int, caches_encoder: bool) -> Outcome:
    """LoRA on the decoder's layers, as regio has it. The time is from loading the model to the last step."""
    import peft
    import torch
    import transformers

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    whisper = transformers.WhisperForConditionalGeneration
    tokenizer = transformers.WhisperTokenizer.from_pretrained(CHECKPOINT, language="en", task="transcribe")
    adapters = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=DECODER_LAYERS)
    start = time.perf_counter()
    base = whisper.from_pretrained(CHECKPOINT)
    model = peft.get_peft_model(base, adapters)
    features = torch.from_numpy(spectrograms(work / "train"))
    labels = [torch.tensor(tokenizer(" " + line).input_ids[1:]) for line in lines]
    if caches_encoder:
        encoded = torch.cat([base.get_encoder()(part)[0] for part in features.split(BATCH)])
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, PEFT_RATE)
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, steps // 10, steps)
    epochs = (torch.randperm(len(lines)).split(BATCH) for _ in itertools.count())
    for rows in itertools.islice(itertools.chain.from_iterable(epochs), steps):
        padded = torch.nn.utils.rnn.pad_sequence([labels[row] for row in rows], batch_first=True, padding_value=-100)
        heard = {"encoder_outputs": (encoded[rows],)} if caches_encoder else {"input_features": features[rows]}
        model(**heard, labels=padded, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    seconds, mib = time.perf_counter() - start, own_status_mib("VmHWM")
    test = torch.from_numpy(spectrograms(work / "test"))
    tokens = model.merge_and_unload().generate(test, language="en", max_new_tokens=MOST_TOKENS)
    return Outcome(tokenizer.batch_decode(tokens, skip_special_tokens=True), seconds, mib)


def onnxruntime_transcribing(model: Path, features: Path, threads: int) -> Outcome:
    """Greedy, through the decoder's cache. The time includes loading, but the spectrograms come ready."""
    from peer_onnxruntime import session_of
    from tokenizers import Tokenizer

    start = time.perf_counter()
    encoder, decoder = (session_of(model / name, threads) for name in NETWORKS)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    settings = json.loads((model / "generation_config.json").read_text())
    prompt = [
        tokenizer.token_to_id(f"<|{word}|>") for word in ("startoftranscript", "en", "transcribe", "notimestamps")
    ]
    pasts = [port for port in decoder.get_inputs() if port.name.startswith("past")]
    texts = []
    for clip in np.load(features, mmap_mode="r"):
        feeds = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in pasts}
        feeds["encoder_hidden_states"] = encoder.run(None, {"input_features": clip[None]})[0]
        tokens: list[int] = []
        while len(tokens) < MOST_TOKENS and settings["eos_token_id"] not in tokens:
            renewed = [port.name for port in pasts if not tokens or ".decoder." in port.name]
            step = {"input_ids": np.array([tokens[-1:] or prompt]), "use_cache_branch": np.array([bool(tokens)])}
            names = ["logits", *(name.replace("past_key_values", "present") for name in renewed)]
            logits, *presents = decoder.run(names, feeds | step)
            feeds.update(zip(renewed, presents, strict=True))
            logits[0, -1, settings["suppress_tokens"] + ([] if tokens else settings["begin_suppress_tokens"])] = -np.inf
            tokens.append(int(logits[0, -1].argmax()))
        texts.append(tokenizer.decode(tokens))
    return Outcome(texts, time.perf_counter() - start, own_status_mib("VmHWM"))


def whole_command(regio: Regio, *words: object) -> Outcome:
    printed: list[str] = []
    start = time.perf_counter()
    mib = regio.peak_mib(lambda timer: printed.extend(regio.plain_command(*words, "--json", under=timer).splitlines()))
    return Outcome([json.loads(line).get("text", "") for line in printed], time.perf_counter() - start, mib)


def downloaded(folder: Path, suffix: str) -> Path:
    from huggingface_hub import snapshot_download

    networks = [name.replace(".onnx", f"{suffix}.onnx") for name in NETWORKS]
    source = Path(snapshot_download(EXPORT, allow_patterns=["*.json", *networks]))
    (folder / "onnx").mkdir(parents=True)
    for name in [*networks, *(path.name for path in source.glob("*.json"))]:
        shutil.copy(source / name, folder / name)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regio", type=Path, default=Path("build/bin/regio"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clips", type=int, default=32, help="to train on; half as many others are transcribed")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    lines = [sentence.format(*words) for sentence in SENTENCES for words in itertools.product(PARTS, PLACES)]
    random.Random(0).shuffle(lines)
    training, test = lines[: options.clips], lines[options.clips : options.clips * 3 // 2]

    def report(job: str, engine: str, outcome: Outcome) -> None:
        rate = word_error_rate(test, outcome.texts)
        print(f"| {job} | {engine} | {rate:.1%} | {outcome.seconds:.1f} s | {outcome.mib:,.0f} MiB |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        speak(work / "train", training)
        speak(work / "test", test)
        regio, model = Regio(options.regio, work), downloaded(work / "whisper", "")
        common = ["--language", "en", "--threads", options.threads]

        def tuned(source: Path, *flags: object) -> Outcome:
            recipe = ["--lora", RANK, "--batch", BATCH, "--steps", options.steps, *common, *flags]
            result = source.with_name(f"tuned-{source.name}")
            cost = whole_command(regio, "finetune", source, "--data", work / "train", *recipe, "--out", result)
            return cost._replace(texts=whole_command(regio, "predict", result, work / "test", *common).texts)

        print("| Job | Engine | Word errors | Time | Peak memory |\n| --- | --- | ---: | ---: | ---: |")
        np.save(features := work / "features.npy", isolated("speech", "spectrograms", work / "test"))
        job = f"Transcribe {len(test)} clips"
        report(job, "ONNX Runtime", isolated("speech", "onnxruntime_transcribing", model, features, options.threads))
        report("", "regio", whole_command(regio, "predict", model, work / "test", *common))
        mixed = whole_command(regio, "predict", model, work / "test", *common, "--precision", "mixed")
        report("", "regio, `--precision mixed`", mixed)
        peft = ("speech", "peft_tuning", work, training, options.steps, options.threads)
        report(f"Tune on {len(training)} clips", "PEFT", isolated(*peft, False))
        report("", "PEFT, with the encoder cached by hand", isolated(*peft, True))
        report("", "regio", tuned(model))
        quantised = downloaded(work / "quantised", "_quantized")
        report("", "regio, int8 files in 192 MiB", tuned(quantised, "--memory-budget", "192MiB"))


if __name__ == "__main__":
    main()
