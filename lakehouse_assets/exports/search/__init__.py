"""Search indexes that follow what a dataset publishes: an embedded one, and OpenSearch or Elasticsearch."""

from lakehouse_assets.exports.search.indexer import erase, keep_up, search, update
from lakehouse_assets.exports.search.results import Hit, Indexed

__all__ = ["Hit", "Indexed", "erase", "keep_up", "search", "update"]
