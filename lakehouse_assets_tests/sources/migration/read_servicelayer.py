"""Runs in the environment of servicelayer."""

import hashlib
import json
import sys

from servicelayer.archive import init_archive

request = json.load(sys.stdin)
archive = init_archive("file", path=request["path"])
paths = map(archive.load_file, request["checksums"])
print(json.dumps([path and hashlib.sha1(path.read_bytes()).hexdigest() for path in paths]))
