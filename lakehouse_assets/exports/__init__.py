"""Everything that is made from a snapshot."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import (
        blocks,
        changed,
        conflicts,
        counting,
        cypher,
        distributed,
        lookup,
        public,
        rendering,
        reuse,
        sweep,
        verify,
    )

lazy.submodules(__name__)
