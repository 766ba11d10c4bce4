"""Ten million entities against one million."""

from benchmarks.core import build
from benchmarks.harness import Row, corpus, fresh


def run():
    one = build(fresh("scale"), corpus("entities", 1_000_000))
    ten = build(lake := fresh("scale"), corpus("entities", 10_000_000))
    added = build(lake, corpus("entities", 100, seed=1))
    fresh("scale")
    ratio = ten.seconds / one.seconds
    is_met = ratio <= 12 and ten.peak_mb <= 4000
    yield Row(
        "Import and make, 10,000,000 entities",
        str(ten),
        f"ours for a million: {one}",
        f"{ratio:.1f} times",
        "at most 12, 4 GB",
        is_met,
    )
    yield Row("100 entities added to them, then make", str(added))
