"""Timing whole processes beside a peer, and the inputs to time them on."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("LAKEHOUSE_SHARED", ROOT.parent / "shared"))
TOOLS, SAMPLES = SHARED / "tools", SHARED / "samples"
WORK = Path(os.environ.get("BENCH_WORK", Path(tempfile.gettempdir()) / "lakehouse-benchmarks"))
SEED = int(os.environ.get("BENCH_SEED", "21"))
RUNS = int(os.environ.get("BENCH_RUNS", "3"))
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
}
# In a small process of its own, since a child's peak memory starts at that of its parent.
_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(["bash", "-eo", "pipefail", "-c", sys.argv[1]], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass
class Timing:
    seconds: float
    peak_mb: int = 0

    def __str__(self):
        return f"{self.seconds:.1f} s" + (f", {self.peak_mb:,} MB" if self.peak_mb else "")


@dataclass
class Row:
    """One line of the results table."""

    work: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""
    is_met: bool | None = None
    speedup: float | None = None


def versus(work, ours, peer, peer_name, target):
    """A row that says how many times as fast as the peer we are."""
    speedup = peer.seconds / ours.seconds
    return Row(work, str(ours), f"{peer_name}: {peer}", f"{speedup:.1f}x", f"{target:g}x", speedup >= target, speedup)


def timed(script, **variables):
    """Run a shell script. The peak is that of its largest process."""
    environment = ENVIRONMENT | {name: str(value) for name, value in variables.items()}
    os.sync()
    with tempfile.TemporaryFile() as log:
        done = subprocess.run(
            [sys.executable, "-c", _TIMER, script], env=environment, stdout=subprocess.PIPE, stderr=log
        )
        if done.returncode:
            log.seek(0)
            sys.exit(f"{script} failed:\n{log.read().decode()[-2000:]}")
    seconds, peak = done.stdout.split()
    return Timing(float(seconds), int(peak) // 1024)


def medians(measure):
    """`measure` gives some timings. It is run several times, so that what is compared is timed in turn."""
    rounds = [measure() for _ in range(RUNS)]
    return [sorted(found, key=lambda timing: timing.seconds)[RUNS // 2] for found in zip(*rounds, strict=True)]


def at_most(work, ours, against, ratio, limit):
    """A row that says how many times as much as something else the work costs."""
    return Row(work, str(ours), against, f"{ratio:.2f} times", f"at most {limit:.3g}", ratio <= limit)


def peer(workload, *paths):
    """Time ftm-lakehouse on one of the workloads of time_peers.sh."""
    subprocess.run([TOOLS / "install_peers.sh"], check=True)
    os.sync()
    output = subprocess.run([TOOLS / "time_peers.sh", workload, *paths], check=True, capture_output=True, text=True)
    _, seconds, peak = output.stdout.split()
    return Timing(float(seconds), int(peak))


def peer_script(lake, file):
    """What the `fast` workload runs, but in a lake that stays, so that it can be measured and added to."""
    subprocess.run([TOOLS / "install_peers.sh"], check=True)
    home = os.environ.get("PEER", Path(tempfile.gettempdir()) / "peer")
    script = """. "$PEER/env"; export LAKEHOUSE_WORKERS=$(nproc); run() { "$PEER/bin/ftm-lakehouse" -d bench "$@"; }
        [ -d "$LAKEHOUSE_URI/bench" ] || { echo "shards: $(nproc)" > "$WORK/c.yml"; run configure -c "$WORK/c.yml"; }
        run entities import --unsafe -i "$FILE"; run make --no-optimize"""
    return timed(script, PEER=home, LAKEHOUSE_URI=lake, FILE=file, WORK=WORK)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def fresh(name):
    """An empty working folder."""
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def corpus(kind, count, changed=0.0, seed=0):
    """A generated register, as `entities` or as a `table`. It is kept for the next run."""
    path = WORK / f"{kind}-{count}-{SEED + seed}-{changed}.{'csv' if kind == 'table' else 'json'}"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        generate = shlex.join([sys.executable, str(TOOLS / "make_corpus.py"), kind, str(count)])
        timed(f'{generate} --seed {SEED + seed} --changed {changed} > "$OUT.part"; mv "$OUT.part" "$OUT"', OUT=path)
    return path
