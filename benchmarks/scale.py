"""Ten million entities against one million."""

from benchmarks.core import build
from benchmarks.harness import Row, corpus, fresh


def run():
    one, ten = (build(fresh("scale"), corpus("entities", count)) for count in (1_000_000, 10_000_000))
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
