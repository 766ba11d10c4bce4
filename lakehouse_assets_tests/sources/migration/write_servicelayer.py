"""Runs in the environment of servicelayer."""

import json
import os
import sys
from pathlib import Path

request = json.load(sys.stdin)
if request["bucket"]:
    os.environ["ARCHIVE_ENDPOINT_URL"] = os.environ["AWS_ENDPOINT_URL"]

from servicelayer.archive import init_archive  # noqa: E402  It reads its settings when imported.

archive = init_archive("s3" if request["bucket"] else "file", path=request["path"], bucket=request["bucket"])
print(json.dumps([archive.archive_file(Path(file)) for file in request["files"]]))
