"""What people change by hand: deletes, corrections, and taking them back."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import checkout, deletes, log, outdated, session

lazy.submodules(__name__)
