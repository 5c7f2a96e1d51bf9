"""Takes measurements in turns, and keeps them in a JSON file from one run to the next."""

import json
from pathlib import Path
from typing import Any

from measuring import Measure, PeerFailure

# The measurements that take turns, by row and then by engine.
Contest = dict[str, dict[str, Measure]]


def row_of(model: str, threads: int) -> str:
    return f"{model}@{threads}"


class Results:
    """By section, row and engine: the figures of each round, or the reason why there are none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sections: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def measure(self, section: str, contest: Contest, rounds: int) -> None:
        """Replaces the contest's rows."""
        rows: dict[str, Any] = {row: {engine: [] for engine in engines} for row, engines in contest.items()}
        turns = [(row, engine) for row in contest for engine in contest[row]]
        for row, engine in turns * rounds:
            if isinstance(rows[row][engine], str):
                continue
            try:
                figures = contest[row][engine]()
                rows[row][engine].append(figures)
                outcome = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            except PeerFailure as failure:
                outcome = rows[row][engine] = str(failure)
            print(f"{section}, {row}, {engine}: {outcome}", flush=True)
        self.sections.setdefault(section, {}).update(rows)
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(self.sections, indent=1))
        partial.replace(self.path)

    def rows(self, section: str) -> list[str]:
        return list(self.sections.get(section, {}))

    def entry(self, section: str, row: str, engine: str) -> Any:
        return self.sections.get(section, {}).get(row, {}).get(engine)

    def best(self, section: str, row: str, engine: str, figure: str = "ms") -> float | None:
        rounds = self.entry(section, row, engine)
        return min(each[figure] for each in rounds) if isinstance(rounds, list) else None

    def ratio(self, section: str, row: str, peer: str, figure: str = "ms", ours: str = "regio") -> float | None:
        """The peer's figure over that of regio in the same turns."""
        return quotient(self.best(section, row, peer, figure), self.best(section, row, ours, figure))


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None
