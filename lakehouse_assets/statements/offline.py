"""The settings with which DuckDB never downloads anything."""

from typing import Any

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
