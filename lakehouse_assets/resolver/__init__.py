"""Judgements, and the canonical ids that follow from them."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import decisions, judgements, private_ids

lazy.submodules(__name__)
