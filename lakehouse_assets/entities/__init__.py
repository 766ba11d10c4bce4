"""A dataset as it is or was: entities from statements, and the questions that are put to them."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import queries, sql

lazy.submodules(__name__)
