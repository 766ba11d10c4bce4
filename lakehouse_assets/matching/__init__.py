"""Finding the entities that may be the same, and reviewing them."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import candidates, review, store, xref

lazy.submodules(__name__)

ALGORITHM = "logic-v2"
THRESHOLD = 0.7
