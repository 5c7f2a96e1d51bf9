"""The results as Markdown. A table is empty until its sections have been measured."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

from results import Results, quotient, row_of
from workbench import THREADS
from workloads import WORKLOADS, name_of

DASH = "–"
MODELS = [workload.name for workload in WORKLOADS]
QUANTISED_MODELS = [name_of(workload, form) for workload in WORKLOADS for form in workload.forms]


@dataclass(frozen=True)
class Comparison:
    """regio in one precision, beside its peers."""

    section: str
    peers: dict[str, str]  # the section that measures each
    ours: str = "regio"
    variants: tuple[str, ...] = ()  # other builds and precisions of regio

    def heading(self, engine: str) -> str:
        """Beside mixed precision, every engine states its own."""
        return (
            MIXED_HEADINGS.get(engine, f"{engine}, float32") if "mixed" in self.ours else HEADINGS.get(engine, engine)
        )

    def ratio(self, results: Results, engine: str, row: str, figure: str = "ms") -> float | None:
        return results.ratio(self.peers.get(engine, self.section), row, engine, figure, self.ours)


HEADINGS = {"clang": "regio by clang"}
MIXED_HEADINGS = {
    "regio mixed": "regio, mixed",
    "clang mixed": "regio by clang, mixed",
    "autocast": "PyTorch, bfloat16 autocast",
}
ENGINES = dict.fromkeys(["ONNX Runtime", "OpenVINO", "MNN"], "infer")
TRAINING = Comparison(
    "train", {"PyTorch": "train", "torch.compile": "compile", "MNN": "mnn-train"}, "regio", ("clang",)
)
INFERENCE = Comparison("infer", ENGINES, "regio", ("clang",))
MIXED_TRAINING = Comparison("train", {"PyTorch": "train", "autocast": "train"}, "regio mixed", ("regio", "clang mixed"))
MIXED_INFERENCE = Comparison("infer", ENGINES, "regio mixed", ("regio", "clang mixed"))
QUANTISED = Comparison("quantised", {"ONNX Runtime": "quantised", "OpenVINO": "quantised"})

Ratios = Sequence[float | None]
Columns = dict[str, Callable[[str], float | None]]  # by heading: the ratio of a row


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def times(ratio: float | None) -> str:
    return DASH if ratio is None else f"{ratio:.2f}x"


def amount(value: float | None, unit: str) -> str:
    return DASH if value is None else f"{value:.3g} {unit}" if value < 100 else f"{value:.0f} {unit}"


def mean(ratios: Ratios) -> str:
    known = [ratio for ratio in ratios if ratio is not None]
    if not known:
        return DASH
    return f"**{times(geometric_mean(known))}**" + (f" of {len(known)}" if len(known) < len(ratios) else "")


def with_means(header: list[str], rows: list[tuple[list[str], Ratios]], *label: str) -> list[list[str]]:
    """Each row is its leading cells and its ratios."""
    if not rows:
        return []
    means = [mean(column) for column in zip(*(ratios for _, ratios in rows), strict=True)]
    gap = [""] * (len(header) - 1 - len(label) - len(means))
    return [*([*cells, *map(times, ratios)] for cells, ratios in rows), ["**Geometric mean**", *label, *gap, *means]]


def failures(results: Results, peers: dict[str, str]) -> str:
    lines = [
        f"- {peer} on `{row.partition('@')[0]}`: {reason}."
        for peer, section in peers.items()
        for row in results.rows(section)
        if isinstance(reason := results.entry(section, row, peer), str)
    ]
    return "\n\n" + "\n".join(dict.fromkeys(lines)) if lines else ""


def by_model(results: Results, what: Comparison, columns: Columns, models: list[str], figure: str = "ms") -> str:
    all_rows = [row_of(model, threads) for model in models for threads in THREADS]
    columns = {heading: ratio for heading, ratio in columns.items() if any(map(ratio, all_rows))}
    header, lines = ["Model", "Threads", what.heading(what.ours), *columns], []
    for threads in THREADS:
        rows: list[tuple[list[str], Ratios]] = []
        for model in models:
            row = row_of(model, threads)
            if ours := results.best(what.section, row, what.ours, figure):
                rows.append(([model, str(threads), amount(ours, "ms")], [ratio(row) for ratio in columns.values()]))
        lines += with_means(header, rows, str(threads))
    return markdown(header, lines)


def compared(what: Comparison, results: Results, models: list[str] = MODELS) -> str:
    def column(engine: str) -> Columns:
        return {what.heading(engine): partial(what.ratio, results, engine)}

    def faster(row: str) -> float | None:
        return min(filter(None, (what.ratio(results, peer, row) for peer in what.peers)), default=None)

    columns: Columns = {}
    for peer in what.peers:
        columns |= column(peer)
    if what.section == "infer":
        columns["The faster"] = faster
    for variant in what.variants:
        columns |= column(variant)
    table = by_model(results, what, columns, models)
    return table and table + failures(results, what.peers)


def quantised_memory(results: Results) -> str:
    def size(model: str, figure: str) -> str:
        return amount(results.best("quantised-memory", model, "regio", figure), "MiB")

    measured = (model for model in QUANTISED_MODELS if model in results.rows("quantised-memory"))
    rows = [[model, size(model, "file_mib"), size(model, "mib")] for model in measured]
    return markdown(["Model", "File", "Peak of a run"], rows)


def first_result(results: Results) -> str:
    ratio = partial(INFERENCE.ratio, results, "ONNX Runtime", figure="first_ms")
    return by_model(results, INFERENCE, {"ONNX Runtime": ratio}, MODELS, "first_ms")


def memory(results: Results) -> str:
    header = ["Model", "regio, float32", "regio, mixed", "PyTorch, float32", "Ratio to float32", "Ratio to mixed"]
    regios = ["regio", "regio mixed"]
    rows: list[tuple[list[str], Ratios]] = []
    for model in (model for model in MODELS if model in results.rows("memory")):
        sizes = [amount(results.best("memory", model, engine, "mib"), "MiB") for engine in [*regios, "PyTorch"]]
        rows.append(([model, *sizes], [results.ratio("memory", model, "PyTorch", "mib", ours) for ours in regios]))
    return markdown(header, with_means(header, rows)) + failures(results, {"PyTorch": "memory"})


def pools(results: Results) -> str:
    header = ["Gradient of a", "regio", "PyTorch"]
    rows: list[tuple[list[str], Ratios]] = [
        ([row, amount(results.best("pools", row, "regio"), "ms")], [results.ratio("pools", row, "PyTorch")])
        for row in results.rows("pools")
    ]
    return markdown(header, with_means(header, rows)) + failures(results, {"PyTorch": "pools"})


def threads(results: Results) -> str:
    measured = []
    for task, what in [("Training", TRAINING), ("Inference", INFERENCE)]:
        columns = {f"{task}: regio": (what.section, "regio"), "regio, mixed": (what.section, "regio mixed")}
        columns |= {peer: (section, peer) for peer, section in what.peers.items()}
        measured += [(heading, engine) for heading, engine in columns.items() if results.rows(engine[0])]
    header, engines = ["Model", *(heading for heading, _ in measured)], [engine for _, engine in measured]
    rows: list[tuple[list[str], Ratios]] = []
    for model in MODELS:
        one, two = row_of(model, 1), row_of(model, 2)
        gains = [quotient(results.best(part, one, engine), results.best(part, two, engine)) for part, engine in engines]
        if any(gains):
            rows.append(([model], gains))
    return markdown(header, with_means(header, rows))


def avx2(results: Results) -> str:
    def summary(ratios: Ratios) -> str:
        return f"{mean(ratios)}, worst {times(min(filter(None, ratios)))}" if any(ratios) else DASH

    rows = []
    tasks = [("Training", "PyTorch", "avx2 train"), *(("Inference", peer, "avx2 infer") for peer in ENGINES)]
    for (task, peer, section), ours in itertools.product(tasks, ["regio", "regio mixed"]):
        if results.rows(section):
            ratio = partial(results.ratio, section, peer=peer, ours=ours)
            ratios = [[ratio(row_of(model, count)) for model in MODELS] for count in THREADS]
            rows.append([f"{task}, {peer} in float32 over {ours}", *map(summary, ratios)])
    if shares := list(
        filter(None, (results.ratio("avx2 products", row, "limit") for row in results.rows("avx2 products")))
    ):
        rows.append(
            ["Products, share of the FMA peak", f"**{geometric_mean(shares):.0%}**, worst {min(shares):.0%}", ""]
        )
    return markdown(["Geometric mean", "1 thread", "2 threads"], rows)


def against_limit(section: str, header: list[str], unit: str, results: Results) -> str:
    rows = []
    for row in results.rows(section):
        rounds, limits = results.entry(section, row, "regio"), results.entry(section, row, "limit")
        ours, limit = (min(each["ms"] for each in turns) for turns in (rounds, limits))
        rates = [amount(limits[0]["work"] / ms / 1e6, unit) for ms in (ours, limit)]
        rows.append([row, *rates, f"{limit / ours:.0%}"])
    return markdown(header, rows)


def scaling(results: Results) -> str:
    def growth(row: str, figure: str) -> str:
        once, tenfold = (results.best("scaling", row, size, figure) for size in ("once", "tenfold"))
        return f"{times(quotient(tenfold, once))} ({amount(once, 'ms')} to {amount(tenfold, 'ms')})"

    rows = [[row, growth(row, "first_ms"), growth(row, "ms")] for row in results.rows("scaling")]
    return markdown(["Ten times the work", "First result", "Steady run"], rows)


TABLES: dict[str, Callable[[Results], str]] = {
    "training": partial(compared, TRAINING),
    "mixed training": partial(compared, MIXED_TRAINING),
    "inference": partial(compared, INFERENCE),
    "mixed inference": partial(compared, MIXED_INFERENCE),
    "quantised": partial(compared, QUANTISED, models=QUANTISED_MODELS),
    "quantised memory": quantised_memory,
    "first result": first_result,
    "memory": memory,
    "threads": threads,
    "avx2": avx2,
    "products": partial(against_limit, "products", ["Product", "regio", "FMA peak", "Share"], "GFLOP/s"),
    "movements": partial(against_limit, "movements", ["Primitive", "regio", "memcpy", "Share"], "GB/s"),
    "pools": pools,
    "scaling": scaling,
}
