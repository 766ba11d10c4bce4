"""Ten million entities against one million."""

from benchmarks.core import build
from benchmarks.harness import Row, at_most, corpus, fresh, medians


def run():
    million, many, few = corpus("entities", 1_000_000), corpus("entities", 10_000_000), corpus("entities", 100, seed=1)
    one, ten, added = medians(
        lambda: (build(fresh("scale"), million), build(lake := fresh("scale"), many), build(lake, few))
    )
    fresh("scale")
    row = at_most(
        "Import and make, 10,000,000 entities", ten, f"ours for a million: {one}", ten.seconds / one.seconds, 11
    )
    row.target, row.is_met = f"{row.target}, in 2 GB", row.is_met and ten.peak_mb <= 2048
    yield row
    yield Row("100 entities added to them, then make", str(added))
