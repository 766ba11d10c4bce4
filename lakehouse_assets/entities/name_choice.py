"""rigour's choice among an entity's names. It holds the GIL, so much of it is left to a worker process."""

from collections.abc import Sequence

from rigour.langs import LangStr, iso_639_alpha3
from rigour.names.pick import pick_lang_name

Names = Sequence[tuple[list[str], list[str | None]]]
"""For each entity its names, and the language of each."""


def _pick(values: list[str], langs: list[str | None]) -> str:
    # A statement keeps whatever `lang` it came with, but rigour takes only ISO 639-3.
    names = [LangStr(value, iso_639_alpha3(lang) if lang else None) for value, lang in zip(values, langs, strict=True)]
    return pick_lang_name(names) or values[0]


def pick(names: Names) -> list[str]:
    return [_pick(*pair) for pair in names]
