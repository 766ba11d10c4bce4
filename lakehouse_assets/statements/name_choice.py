"""rigour's choice among an entity's names. It holds the GIL, so much of it is done by running this as a program."""

import subprocess
import sys
from collections.abc import Sequence

import orjson
from rigour.langs import LangStr, iso_639_alpha3
from rigour.names.pick import pick_lang_name

from lakehouse_assets import programs
from lakehouse_assets.errors import LakeError

Names = Sequence[tuple[list[str], list[str | None]]]
"""For each entity its names, and the language of each."""


def _pick(values: list[str], langs: list[str | None]) -> str:
    # A statement keeps whatever `lang` it came with, but rigour takes only ISO 639-3.
    names = [LangStr(value, iso_639_alpha3(lang) if lang else None) for value, lang in zip(values, langs, strict=True)]
    return pick_lang_name(names) or values[0]


def here(names: Names) -> list[str]:
    return [_pick(*pair) for pair in names]


def elsewhere(names: Names) -> list[str]:
    command, environment = programs.command(__name__), programs.environment()
    done = subprocess.run(command, input=orjson.dumps(names), capture_output=True, env=environment)
    if done.returncode:
        cause = programs.last_words(done.stderr) or f"exit code {done.returncode}"
        raise LakeError(f"The process that chooses captions failed ({cause}): LAKEHOUSE_WORKERS=1 does without it.")
    picked: list[str] = orjson.loads(done.stdout)
    return picked


if __name__ == "__main__":
    sys.stdout.buffer.write(orjson.dumps(here(orjson.loads(sys.stdin.buffer.read()))))
