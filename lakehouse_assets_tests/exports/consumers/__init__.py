"""The programs that .ci/consumers installs, and the scripts that run inside them."""

import os
import shutil
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent
TOOLS = Path(os.environ.get("LAKEHOUSE_TEST_TOOLS") or Path.home() / ".cache/lakehouse-test-tools")


def tool(name, runtime=None):
    """The program's folder. Without it the test is skipped, but in CI it fails."""
    if not any((TOOLS / name).glob(".ready-*")) or (runtime and not shutil.which(runtime)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is missing: run .ci/consumers")
    return TOOLS / name
