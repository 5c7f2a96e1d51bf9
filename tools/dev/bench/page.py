"""Prints tables, and writes those that the performance page has a place for between its marker comments."""

from collections.abc import Callable, Mapping
from pathlib import Path

from results import Results

END = "<!-- end -->"


def rewrite(page: Path, tables: Mapping[str, Callable[[Results], str]], results: Results) -> None:
    """What has no results stays as it is."""
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        if not (block := table(results)):
            continue
        print(f"\n{name}\n{block}")
        before, marker, rest = text.partition(f"<!-- measured: {name} -->")
        if not marker:
            continue
        old, end, after = rest.partition(END)
        if not end or "<!--" in old:
            raise SystemExit(f"{page} needs {END} after {marker}")
        text = f"{before}{marker}\n\n{block}\n\n{END}{after}"
    page.write_text(text, encoding="utf-8")
