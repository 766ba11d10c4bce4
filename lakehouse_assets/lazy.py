"""Loading a package's modules when they are first used, since followthemoney and the engines take a second."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def submodules(package: str) -> None:
    """After this, `package.module` works without an import of its own."""

    def load(name: str) -> ModuleType:
        if not find_spec(f"{package}.{name}"):
            raise AttributeError(name)
        return import_module(f"{package}.{name}")

    vars(sys.modules[package])["__getattr__"] = load
