"""The stage that keeps a dataset's search indexes at its published version."""

from typing import Any

from lakehouse_assets import search
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.published import Published
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn


class SearchIndex(BuiltIn):
    """The embedded index, once someone has searched, and the server that config.yml names under `search`."""

    name, follows, kinds = "search_index", ["dataset_index"], ["sqlite", "elasticsearch"]

    def fingerprint(self, run: Run) -> object:
        return Published.of(run.dataset).version, run.dataset.config().search

    def has_work(self, run: Run) -> bool:
        """Each index records its own version, since a server may lose its data."""
        return bool(run.dataset.config().search.url is not None or run.dataset.storage.stat(layout.SEARCH))

    def looks_elsewhere(self, run: Run) -> bool:
        return run.dataset.config().search.url is not None

    def build(self, run: Run) -> None:
        search.indexer.keep_up(run.dataset)

    def describe(self, run: Run) -> dict[str, Any]:
        file = Published.of(run.dataset)
        return (
            {"version": file.version, "entities": file.entity_count}
            if self.has_work(run)
            else {"off": "until the first search"}
        )
