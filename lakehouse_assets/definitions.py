"""The Dagster code location, for the lake in LAKEHOUSE_URI and the plug-ins in LAKEHOUSE_PROJECT."""

from lakehouse_assets.orchestration.definitions import build_definitions, with_executor

code_location = with_executor(build_definitions())


def __getattr__(name: str) -> object:
    """`defs` has no executor, so that it merges with any project. Dagster must find only one of the two here."""
    if name == "defs":
        return build_definitions()
    raise AttributeError(name)
