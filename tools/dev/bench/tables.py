"""The results as Markdown. A table is empty until its sections have been measured."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from statistics import geometric_mean

from results import Results, quotient, row_of
from workbench import THREADS
from workloads import WORKLOADS, name_of

DASH = "–"
MODELS = [workload.name for workload in WORKLOADS]
QUANTISED_MODELS = [name_of(workload, form) for workload in WORKLOADS for form in workload.forms]


# The peers of a contest, and the section that measures each.
Peers = dict[str, str]
FLOAT32_TRAINERS = {"PyTorch": "train", "torch.compile": "compile", "MNN": "mnn-train"}
TRAINERS = FLOAT32_TRAINERS | {"autocast": "train"}
FLOAT32_ENGINES = dict.fromkeys(["ONNX Runtime", "OpenVINO", "MNN"], "infer")
ENGINES = FLOAT32_ENGINES | {"OpenVINO in bfloat16": "infer"}
QUANTISED_ENGINES = dict.fromkeys(["ONNX Runtime", "OpenVINO"], "quantised")

Ratios = Sequence[float | None]
Columns = dict[str, Callable[[str], float | None]]  # by heading: the ratio of a model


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


def with_means(header: list[str], rows: list[tuple[list[str], Ratios]]) -> list[list[str]]:
    """Each row is its leading cells and its ratios."""
    if not rows:
        return []
    means = [mean(column) for column in zip(*(ratios for _, ratios in rows), strict=True)]
    gap = [""] * (len(header) - 1 - len(means))
    return [*([*cells, *map(times, ratios)] for cells, ratios in rows), ["**Geometric mean**", *gap, *means]]


def failures(results: Results, peers: Peers) -> str:
    lines = [
        f"- {peer} on `{row.partition('@')[0]}`: {reason}."
        for peer, section in peers.items()
        for row in results.rows(section)
        if isinstance(reason := results.entry(section, row, peer), str)
    ]
    return "\n\n" + "\n".join(dict.fromkeys(lines)) if lines else ""


def over(
    results: Results, peers: Peers, threads: int, ours: str = "regio", figure: str = "ms"
) -> Callable[[str], float | None]:
    """The ratio of a model to whichever of the peers is the fastest on it."""

    def ratio(model: str) -> float | None:
        row = row_of(model, threads)
        found = (results.ratio(section, row, peer, figure, ours) for peer, section in peers.items())
        return min(filter(None, found), default=None)

    return ratio


def at_each_count(results: Results, heading: str, peers: Peers, ours: str = "regio", figure: str = "ms") -> Columns:
    first, *others = THREADS
    headings = [f"{heading}, {first} thread", *(f"{count} threads" for count in others)]
    return {name: over(results, peers, count, ours, figure) for name, count in zip(headings, THREADS, strict=True)}


def figure_of(results: Results, section: str, ours: str, figure: str, unit: str) -> Callable[[str], str]:
    """On one thread. Sections that measure memory have no other."""

    def cell(model: str) -> str:
        row = model if model in results.rows(section) else row_of(model, 1)
        return amount(results.best(section, row, ours, figure), unit)

    return cell


def by_model(models: list[str], amounts: dict[str, Callable[[str], str]], *groups: Columns) -> str:
    """A row for each model that has been measured: regio's own figures, and then the ratios."""
    columns = [column for group in groups for column in group.items()]
    header = ["Model", *amounts, *(heading for heading, _ in columns)]
    rows: list[tuple[list[str], Ratios]] = [
        ([model, *(cell(model) for cell in amounts.values())], [ratio(model) for _, ratio in columns])
        for model in models
    ]
    return markdown(header, with_means(header, [row for row in rows if any(row[1])]))


def training(results: Results) -> str:
    return by_model(
        MODELS,
        {
            "Step, 1 thread": figure_of(results, "train", "regio mixed", "ms", "ms"),
            "Peak memory": figure_of(results, "memory", "regio mixed", "mib", "MiB"),
        },
        at_each_count(results, "Speed", TRAINERS, "regio mixed"),
        {"Over float32 peers, 1 thread": over(results, FLOAT32_TRAINERS, 1, "regio mixed")},
        at_each_count(results, "All in float32", FLOAT32_TRAINERS),
        {"PyTorch's memory": lambda model: results.ratio("memory", model, "PyTorch", "mib", "regio mixed")},
    ) + failures(results, TRAINERS)


def inference(results: Results) -> str:
    return by_model(
        MODELS,
        {"Run, 1 thread": figure_of(results, "infer", "regio", "ms", "ms")},
        {peer: over(results, {peer: "infer"}, 1) for peer in ("ONNX Runtime", "OpenVINO")},
        at_each_count(results, "The fastest", FLOAT32_ENGINES),
        at_each_count(results, "In 16 bits", ENGINES, "regio mixed"),
        {"First result": over(results, dict.fromkeys(["ONNX Runtime", "OpenVINO"], "infer"), 1, figure="first_ms")},
    ) + failures(results, ENGINES)


def quantised(results: Results) -> str:
    return by_model(
        QUANTISED_MODELS,
        {
            "File": figure_of(results, "quantised-memory", "regio", "file_mib", "MiB"),
            "Peak memory": figure_of(results, "quantised-memory", "regio", "mib", "MiB"),
            "Run, 1 thread": figure_of(results, "quantised", "regio", "ms", "ms"),
        },
        {peer: over(results, {peer: section}, 1) for peer, section in QUANTISED_ENGINES.items()},
        at_each_count(results, "The faster", QUANTISED_ENGINES),
    ) + failures(results, QUANTISED_ENGINES)


def pools(results: Results) -> str:
    header = ["Gradient of a", "regio", "PyTorch"]
    rows: list[tuple[list[str], Ratios]] = [
        ([row, amount(results.best("pools", row, "regio"), "ms")], [results.ratio("pools", row, "PyTorch")])
        for row in results.rows("pools")
    ]
    return markdown(header, with_means(header, rows)) + failures(results, {"PyTorch": "pools"})


def avx2(results: Results) -> str:
    def summary(ratios: Ratios) -> str:
        return f"{mean(ratios)}, worst {times(min(filter(None, ratios)))}" if any(ratios) else DASH

    rows = []
    tasks = [("Training", "PyTorch", "avx2 train"), *(("Inference", peer, "avx2 infer") for peer in FLOAT32_ENGINES)]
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
    "training": training,
    "inference": inference,
    "quantised": quantised,
    "avx2": avx2,
    "products": partial(against_limit, "products", ["Product", "regio", "FMA peak", "Share"], "GFLOP/s"),
    "movements": partial(against_limit, "movements", ["Primitive", "regio", "memcpy", "Share"], "GB/s"),
    "pools": pools,
    "scaling": scaling,
}
