"""Vectors of the passages of documents, for finding them by meaning."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import embedder, embedding, nearest

lazy.submodules(__name__)
