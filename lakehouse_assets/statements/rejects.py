"""What could not be taken, kept verbatim with its file, line and reason."""

import shutil
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakehouse_assets import statements
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.archive import sha1_of
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.scratch import Scratch

if TYPE_CHECKING:
    import polars as pl

_TAG = "rejects"
_EXAMPLES = 3


class Rejects:
    """Collects the rejects of one import or mapping on disk."""

    def __init__(self, dataset: DatasetFolder, origin: str) -> None:
        self.dataset, self.origin = dataset, origin
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = {}
        self.first: str | None = None
        self.first_unreadable: str | None = None
        self.key: str | None = None

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    @cached_property
    def _path(self) -> Path:
        return self._scratch.file()

    @cached_property
    def _erased(self) -> "statements.erased.Erased":
        return statements.erased.Erased(self.dataset.storage)

    def add(self, file: str, rows: "pl.DataFrame") -> None:
        """Take `line`, `reason`, `text` and `is_whole`, which tells a lost line from a lost value."""
        import polars as pl

        examples = self.examples.setdefault(file, [])
        if rows.is_empty():
            return
        rows = self._erased.blank_in(rows).sort("line", "reason")
        place = pl.format("{}, line {}: {}", pl.lit(file), "line", "reason")
        self.counts[file] += len(rows)
        examples.extend(rows.head(_EXAMPLES - len(examples)).select(place).to_series())
        self.first = self.first or examples[0]
        self.first_unreadable = self.first_unreadable or rows.filter("is_whole").select(place.first()).item()
        # One line can hold thousands of bad values: its text is kept once, with the first.
        kept = pl.when(pl.col("line").is_first_distinct()).then("text").alias("text")
        values = [name for name in ("prop", "type", "value") if name in rows]
        with self._path.open("ab") as out:
            rows.select(pl.lit(file).alias("file"), "line", "reason", kept, *values).write_ndjson(out)

    def __len__(self) -> int:
        return self.counts.total()

    def store(self) -> None:
        """Keep the rejects in the lake. This comes before the commit, so that none is lost."""
        if len(self):
            with self._path.open("rb") as stream:
                self.key = f"{layout.REJECTS}/{layout.partition(self.origin)}/{sha1_of(stream)}.jsonl"
            with self.dataset.storage.staging() as staging:
                shutil.move(self._path, staged := staging.file())
                self.dataset.storage.put(staged, self.key)

    def report(self, *, replace: bool) -> None:
        """Make these the rejects that the check counts. A clean read of a file clears its earlier ones."""
        if not len(self) and not self.dataset.tags.get(_TAG):
            return
        with self.dataset.lock(_TAG):
            report = self.dataset.tags.get(_TAG)
            earlier = {} if replace else report.get(self.origin, {})
            files = {file: entry for file, entry in earlier.items() if file not in self.examples}
            files |= {
                file: {"count": count, "path": self.key, "examples": self.examples[file]}
                for file, count in self.counts.items()
            }
            report[self.origin] = files
            self.dataset.tags.set(_TAG, {origin: entries for origin, entries in report.items() if entries})


def recount(dataset: DatasetFolder, left: Mapping[str, Counter[str]]) -> None:
    """A purge has `left` so many of each file's rejects at each path. The examples quote values, and so go too."""
    with dataset.lock(_TAG):
        report: dict[str, dict[str, Any]] = {}
        for entry in current(dataset):
            origin, file, path = entry["origin"], entry["file"], entry["path"]
            if count := left[path][file] if path in left else entry["count"]:
                report.setdefault(origin, {})[file] = {"count": count, "path": path, "examples": [f"those in {path}"]}
        dataset.tags.set(_TAG, report)


def current(dataset: DatasetFolder, only: str | None = None) -> list[dict[str, Any]]:
    report = {origin: files for origin, files in dataset.tags.get(_TAG).items() if only in (None, origin)}
    return [{"origin": origin, "file": file, **entry} for origin in report for file, entry in report[origin].items()]
