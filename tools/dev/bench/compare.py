"""Measures regio beside its peers, in turns, and writes the tables of docs/performance.md.

Needs the packages of requirements.txt in this folder. Run nothing else meanwhile.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import page
import primitives
import quantised
import scaling
import whole_models
from regio_cli import Regio
from results import Contest, Results
from tables import TABLES
from workbench import ROOT, Workbench
from workloads import WORKLOADS

# The contests of each section, and its usual number of rounds.
SECTIONS: dict[str, tuple[Callable[[Workbench], Iterator[Contest]], int]] = {
    "train": (partial(whole_models.training, "PyTorch"), 2),
    "infer": (whole_models.inference, 2),
    "memory": (whole_models.memory, 1),
    "quantised": (quantised.inference, 2),
    "quantised-memory": (quantised.memory, 1),
    "products": (primitives.products, 2),
    "movements": (primitives.movements, 2),
    "pools": (primitives.pool_gradients, 2),
    "scaling": (scaling.scaling, 1),
    "mnn-train": (partial(whole_models.training, "MNN"), 1),
    "compile": (partial(whole_models.training, "torch.compile"), 1),
}
AVX2_SECTIONS = ["train", "infer", "products"]
AVX2_SETTINGS = {
    "REGIO_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def parsed_arguments() -> argparse.Namespace:
    models = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, help="all by default; none only rewrites the page")
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--avx2", action="store_true", help="force AVX2, for a table of its own")
    parser.add_argument("--rounds", type=int, help="turns of each engine; 1 or 2 by default, by section")
    parser.add_argument("--regio", type=Path, default=ROOT / "build/bin/regio")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/bench", help="keeps the models and results.json")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    arguments = parser.parse_args()
    if arguments.sections is None:
        arguments.sections = AVX2_SECTIONS if arguments.avx2 else list(SECTIONS)
    if arguments.avx2 and not set(arguments.sections) <= set(AVX2_SECTIONS):
        parser.error(f"--avx2 goes with the sections {', '.join(AVX2_SECTIONS)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    needed = [arguments.page, *([arguments.regio] if arguments.sections else [])]
    if "pools" in arguments.sections:
        needed.append(arguments.regio.resolve().with_name("time_gradient"))
    for path in needed:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    return arguments


def main() -> None:
    arguments = parsed_arguments()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for name in AVX2_SETTINGS:
        os.environ.pop(name, None)
    os.environ.update(AVX2_SETTINGS if arguments.avx2 else {}, TORCHINDUCTOR_CACHE_DIR=str(folder / "inductor"))

    results = Results(folder / "results.json")
    workloads = [workload for workload in WORKLOADS if workload.name in arguments.models]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        bench = Workbench(Regio(arguments.regio.resolve(), Path(scratch)), folder, workloads)
        for section in arguments.sections:
            (contests, rounds), start = SECTIONS[section], time.monotonic()
            for contest in contests(bench):
                results.measure(f"avx2 {section}" if arguments.avx2 else section, contest, arguments.rounds or rounds)
            print(f"{section} took {time.monotonic() - start:.0f} s", flush=True)
    page.rewrite(arguments.page, TABLES, results)


if __name__ == "__main__":
    main()
