"""Everything that writes statements."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import analyze, derived, edits, files, imports, ingest, mapping, migrate, models, refresh

lazy.submodules(__name__)
