"""Loading a module that a project file names."""

import sys
from importlib import import_module, util
from pathlib import Path
from types import ModuleType


def load_module(name: str, folder: Path) -> ModuleType:
    """A file beside the project file is loaded under a name of its own, so that it can't hide a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    path = folder / f"{name.removesuffix('.py')}.py"
    spec = util.spec_from_file_location(f"lakehouse_plugin_{path.stem}", path) if path.is_file() else None
    if spec is None or spec.loader is None:
        return import_module(name)
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
