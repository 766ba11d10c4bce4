import subprocess
import sys
import time

import psutil
import pytest

from lakehouse_assets.processes import Pool, WorkerLost
from lakehouse_assets_tests import servers

SCRIPT = """
import os
from lakehouse_assets.processes import Pool
print("Once.")
print(Pool("os", 1).call("getpid"), flush=True)
os.kill(os.getpid(), 9)
"""


def test_the_clock_starts_again_with_progress_and_a_worker_that_hangs_is_replaced():
    with Pool("time", 1) as pool:
        pool.call("sleep", 0.5, timeout=0.2, progress=time.time)
        with pytest.raises(WorkerLost, match=r"no answer in 0\.2 seconds"):
            pool.call("sleep", 60, timeout=0.2)
        assert pool.call("time") > 0


def test_a_worker_runs_neither_the_script_nor_the_working_folder_and_ends_with_its_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (leak := tmp_path / "leak").mkdir()
    (leak / "pickle.py").write_text("open('was_run', 'w')")
    *said, pid = subprocess.run([sys.executable, "../script.py"], cwd=leak, capture_output=True).stdout.split()
    assert (said, (leak / "was_run").exists()) == ([b"Once."], False)
    servers.wait_for(lambda: not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == "zombie", 10)
