"""Everything that is made from a snapshot."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import blocks, cypher, distributed, lookup, patch, public, sweep, verify

lazy.submodules(__name__)
