"""Dagster: partitions, resources, IO managers, assets, checks, sensors and schedules."""

from typing import TYPE_CHECKING

from lakehouse_assets import lazy

if TYPE_CHECKING:
    from . import cluster, jobs, make, sensors, ui

lazy.submodules(__name__)
