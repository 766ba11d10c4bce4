"""Judgements, kept in files that are only ever added, in nomenklatura's dump format."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import duckdb
import polars as pl

from lakehouse_assets import streams
from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.lake import judgement_files
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.judgement_files import JudgementFile
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.parallel import threaded
from lakehouse_assets.resolver import private_ids
from lakehouse_assets.statements import engine
from lakehouse_assets.statements.links import Links

POSITIVE, WITHDRAWN = "positive", "no_judgement"
VERDICTS = (POSITIVE, "negative", "unsure")
FIELDS = ("left", "right", "judgement", "score", "user", "created_at")

is_positive = pl.col("judgement") == POSITIVE


def _parse(content: bytes) -> pl.DataFrame:
    lines = streams.split(1, content).select("text")
    cells = pl.Series(engine.compute("""json_transform(text, '["VARCHAR"]')""", lines), dtype=pl.List(pl.String))
    return cells.to_frame("cells").select(pl.col("cells").list.get(n).alias(name) for n, name in enumerate(FIELDS))


def check(file: JudgementFile) -> None:
    """For a file that has no checksum yet: it must be whole lines of judgements."""
    content = file.read()
    with suppress(duckdb.InvalidInputException, pl.exceptions.ComputeError):
        if not content or (content.endswith(b"\n") and not _parse(content)["judgement"].has_nulls()):
            return
    raise Damaged(file.storage.uri, {file.key: "holds a line that is no judgement"})


def read(files: Sequence[JudgementFile], fields: Sequence[str] = FIELDS) -> pl.DataFrame:
    """The judgement that stands on each pair: the last one, unless that withdrew it."""

    def blocks() -> Iterator[bytes]:
        waiting = bytearray()
        for data in threaded(JudgementFile.read, files):
            for start in range(0, len(data), streams.BLOCK_BYTES):
                waiting += data[start : start + streams.BLOCK_BYTES]
                if len(waiting) >= streams.BLOCK_BYTES:
                    yield bytes(waiting)
                    waiting.clear()
        yield bytes(waiting)

    found = threaded(lambda block: _parse(block[1]).select(fields), streams.whole_lines(blocks(), "judgements"))
    try:
        log = pl.concat([pl.DataFrame(schema=dict.fromkeys(fields, pl.String)), *found])
    except (duckdb.InvalidInputException, pl.exceptions.ComputeError):
        # Only a file that has no checksum yet gets here.
        for file in files:
            check(file)
        raise
    return log.unique(["left", "right"], keep="last", maintain_order=True).filter(pl.col("judgement") != WITHDRAWN)


def verdicts(files: Sequence[JudgementFile]) -> pl.DataFrame:
    """The same, with only `left`, `right` and `judgement`."""
    return read(files, FIELDS[:3])


def links_of(standing: pl.DataFrame) -> Links:
    return Links.of_pairs(standing.filter(is_positive))


def lock(dataset: DatasetFolder) -> Lease:
    return judgement_files.stores(dataset)[-1].lock()


def append(dataset: DatasetFolder, lines: Iterable[str], lease: Lease) -> None:
    """Record lines, each with the higher id first as nomenklatura's `Edge` writes it."""
    content = "".join(lines).encode()
    if content:
        key = judgement_files.next_key(judgement_files.of(dataset))
        lease.confirm()
        judgement_files.stores(dataset)[-1].write(key, content)


def dump(dataset: DatasetFolder) -> Iterator[str]:
    """The judgements that stand, oldest first, as the lines that nomenklatura's `Resolver.load` reads."""
    rows = read(judgement_files.of(dataset.require())).cast({"score": pl.Float64})
    return (json.dumps(row) + "\n" for row in rows.iter_rows())


def _edge_line(data: Any) -> str | None:
    from nomenklatura.resolver import Edge

    if not isinstance(data, list) or len(data) < len(FIELDS) or not all(i and isinstance(i, str) for i in data[:3]):
        raise ValueError("it is not [target, source, judgement, score, user, created_at]")
    if data[0] == data[1] or not (data[3] is None or (type(data[3]) in (int, float) and math.isfinite(data[3]))):
        raise ValueError("it needs two different ids, and a score that is a number or null")
    if not all(isinstance(cell, str | None) for cell in data[4:6]):
        raise ValueError("its user and time must be text or null")
    # Half a surrogate pair would be stored, and then fail every reader.
    json.dumps(data, ensure_ascii=False).encode()
    data[3] = None if data[3] is None else float(data[3])
    edge = Edge.from_line(json.dumps(data))
    # A suggestion, or an edge that nomenklatura has deleted, is no decision.
    return None if edge.deleted_at or data[2] == WITHDRAWN else edge.to_line()


def load(dataset: DatasetFolder, stream: BinaryIO, name: str) -> int:
    """Add a nomenklatura dump, all or nothing. Gives the number of judgements that were news."""
    head, content = streams.peek(streams.blocks(stream, name))
    lines = []
    for first, block in streams.whole_lines(streams.as_utf8(content, json.detect_encoding(head), name), name):
        for number, text in enumerate(block.splitlines(), first):
            try:
                lines += [line] if text.strip() and (line := _edge_line(json.loads(text))) else []
            except (ValueError, OverflowError, RecursionError) as error:
                raise InvalidInput(
                    f"{name}, line {number} is not a judgement ({error}), so none was loaded: mend or remove it."
                ) from None
    dataset.create()
    with lock(dataset) as lease:
        given = _parse("".join(lines).encode()).with_columns(line=pl.Series(lines, dtype=pl.String))
        given = given.unique(["left", "right"], keep="last", maintain_order=True)
        # Loading the same dump again must not undo what was decided here since.
        logs = (file.read() for file in judgement_files.of(dataset))
        known = {line for log in logs for line in log.decode().splitlines(keepends=True)}
        news = [line for line in given["line"] if line not in known]
        private_ids.among(dataset, pl.concat([given["left"], given["right"]]).unique())
        append(dataset, news, lease)
    return len(news)
