"""Translating documents and pages, sentence by sentence."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import translation, translator

lazy.submodules(__name__)
