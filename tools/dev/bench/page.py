"""Writes the tables between the marker comments of the performance page, and the chart beside it."""

from pathlib import Path

import chart
from results import Results
from tables import TABLES

END = "<!-- end -->"
ONLY_PRINTED = {"avx2"}


def rewrite(page: Path, results: Results) -> None:
    """What has no results stays as it is."""
    blocks = {name: text for name, table in TABLES.items() if (text := table(results))}
    if "training" in blocks and "inference" in blocks:
        picture = page.with_suffix(".svg")
        chart.draw(results, picture)
        blocks["chart"] = f"![The ratios of the training and inference tables, as bars]({picture.name})"
    text = page.read_text(encoding="utf-8")
    for name, block in blocks.items():
        marker = f"<!-- measured: {name} -->"
        print(f"\n{name}\n{block}")
        if name in ONLY_PRINTED:
            continue
        before, _, rest = text.partition(marker)
        old, end, after = rest.partition(END)
        if not end or "<!--" in old:
            raise SystemExit(f"{page} needs {marker}, and then {END}")
        text = f"{before}{marker}\n\n{block}\n\n{END}{after}"
    page.write_text(text, encoding="utf-8")
