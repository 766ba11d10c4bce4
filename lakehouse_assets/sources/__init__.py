"""Everything that writes statements."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import analyze, derived, downloads, edits, files, imports, ingest, mapping, migrate, refresh

lazy.submodules(__name__)
