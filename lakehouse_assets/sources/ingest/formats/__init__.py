"""A reader for each family of formats. Each loads its libraries only when a file needs it."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import djvu, encrypted, ocr, other_packages, outlook, pdf, pictures, sheets, tika

lazy.submodules(__name__)
