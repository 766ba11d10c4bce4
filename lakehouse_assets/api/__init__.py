"""The Python API: `Lake` and `Dataset`."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import moving, purging

lazy.submodules(__name__)
