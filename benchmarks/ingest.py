"""Adding a folder of small files, beside the peer's crawl, and the memory that extraction takes."""

import os
import random

from benchmarks import harness

FILES = int(os.environ.get("BENCH_FILES", "20000"))
_WORDS = ["contract", "invoice", "transfer", "director", "harbour", "account", "shipment", "holding", "signed", "of"]
_ADD = 'lakehouse add bench "$FILES"; printf "$CONFIG" > "$LAKEHOUSE_URI/bench/config.yml"; lakehouse make bench'


def folder_of(count, words):
    folder, chance = harness.fresh(f"files-{count}-{words}"), random.Random(harness.SEED)
    for number in range(count):
        path = folder / f"box-{number // 200}" / f"note-{number}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"Note {number}: " + " ".join(chance.choices(_WORDS, k=words)))
    return folder


def _add_and_make(folder, count, extract):
    lake = harness.fresh("ingest-lake")
    config = f"ingest: {{extract: {str(extract).lower()}}}\nanalyze: {{enabled: false}}\n"
    timing = harness.timed(_ADD, FILES=folder, CONFIG=config, LAKEHOUSE_URI=lake)
    assert len((lake / "bench/exports/documents.csv").read_text().splitlines()) == count + 1
    return timing


def run():
    folder = folder_of(FILES, 100)
    ours, peer = _add_and_make(folder, FILES, extract=False), harness.peer("crawl", folder)
    yield harness.versus(f"Add and make {FILES:,} small files, extraction off", ours, peer, "ftm-lakehouse crawl", 4)
    # Both sizes hold more text than one commit does.
    few, many = (_add_and_make(folder_of(count, 4000), count, extract=True) for count in (FILES // 4, FILES))
    growth = many.peak_mb / few.peak_mb
    yield harness.Row(
        f"Extract {FILES // 4:,} and {FILES:,} text files of 4,000 words",
        f"{few}; {many}",
        result=f"{growth:.2f} times the memory",
        target="at most 1.25",
        is_met=growth <= 1.25,
    )
