import subprocess
import sys

from lakehouse_assets_tests.support import ROOT


def test_mutated_files_and_mappings_get_only_clear_refusals():
    done = subprocess.run(
        [sys.executable, "-m", "lakehouse_assets_tests.fuzz", "400"],
        capture_output=True,
        text=True,
        cwd=ROOT,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
