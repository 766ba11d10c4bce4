"""The trained models on this machine: finding, installing and running them."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import downloads

lazy.submodules(__name__)
