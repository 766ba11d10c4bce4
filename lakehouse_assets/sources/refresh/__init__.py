"""Named sources, which come again and again. Each edition takes the place of the last."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import database, fetching, functions, provenance, replacing, web

lazy.submodules(__name__)
