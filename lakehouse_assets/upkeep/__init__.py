"""Looking after a dataset: compacting, collecting, erasing and verifying."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import collect, compact, repair

lazy.submodules(__name__)
