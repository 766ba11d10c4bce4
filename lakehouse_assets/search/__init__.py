"""Search indexes that follow what a dataset publishes: an embedded one, and OpenSearch or Elasticsearch."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import client, fields, indexer, server, vectors

lazy.submodules(__name__)
