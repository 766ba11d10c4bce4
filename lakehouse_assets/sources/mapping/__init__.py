"""Mappings: tables in the archive, turned into statements by followthemoney's mapping language."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import language, stored

lazy.submodules(__name__)
