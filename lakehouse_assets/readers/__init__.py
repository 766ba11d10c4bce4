"""Outside formats, read into frames of statements."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import lookups

lazy.submodules(__name__)
