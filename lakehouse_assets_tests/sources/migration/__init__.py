"""The real programs that write the sources of a migration. `.ci/migration-sources` installs them."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("LAKEHOUSE_TEST_TOOLS", Path.home() / ".cache" / "lakehouse-test-tools"))
PEER = Path(os.environ.get("PEER", Path(tempfile.gettempdir()) / "peer"))
needs_peer = pytest.mark.skipif(not (PEER / "env").exists(), reason="ftm-lakehouse is not installed")


def _run(command, script, request):
    command = [*map(str, command), str(Path(__file__).with_name(script))]
    done = subprocess.run(command, input=json.dumps(request, default=str), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def _python(program):
    assert (TOOLS / program / "installed").exists(), f"{program} is not installed: run .ci/migration-sources"
    return TOOLS / program / "bin" / "python"


def ftm_store(uris, tables):
    """Put `[origin, fragment, entity]` lists into each database. Gives the store's own export of each table."""
    return _run([_python("ftm-store")], "write_ftm_store.py", {"uris": uris, "tables": tables})


def servicelayer(files, *, path=None, bucket=None):
    """Archive files in a folder or a bucket. Gives their checksums."""
    return _run([_python("servicelayer")], "write_servicelayer.py", {"files": files, "path": path, "bucket": bucket})


def checksums_in_servicelayer(path, checksums):
    """Of the file that it finds for each checksum."""
    return _run([_python("servicelayer")], "read_servicelayer.py", {"path": path, "checksums": checksums})


def ftm_lakehouse(lake, documents):
    """Build the datasets `plain` and `merged`. Gives the live statements of each, as ftm-lakehouse reads them."""
    # It writes to a disk here, but any AWS variable makes it ask for a DuckDB extension that it lacks.
    script = 'unset "${!AWS_@}"; . "$0/env"; LAKEHOUSE_URI=$1 exec "$0/bin/python" "$2"'
    command = ["bash", "-c", script, PEER, lake]
    return _run(command, "write_ftm_lakehouse.py", {"documents": documents})


def essence(entities):
    """Schema and values by id, whatever their order."""
    return {
        item["id"]: (item["schema"], {name: sorted(values) for name, values in item["properties"].items()})
        for item in entities
    }


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
