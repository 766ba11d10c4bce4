"""From text to the terms by which it is found, whatever its accents, case or script."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import icu

# An index must be rebuilt when the same text comes to give other terms.
RULES = f"1/{icu.ICU_VERSION}/{unicodedata.unidata_version}"

_HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA_AND_HANGUL = "\u3041-\u3096\u30a1-\u30fa\u30fc\uff66-\uff9d\uac00-\ud7a3"
_THAI_LAO_MYANMAR_KHMER = "\u0e01-\u0e2e\u0e30-\u0e3a\u0e40-\u0e46\u0e81-\u0ec6\u1000-\u103f\u1780-\u17b3"
# These scripts don't set words apart, so each character is a term and a word is a phrase of them.
_UNSPACED = _HAN + _KANA_AND_HANGUL + _THAI_LAO_MYANMAR_KHMER
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_SHORT_NAME = re.compile(f"(?<![{_UNSPACED}])[{_HAN}{_KANA_AND_HANGUL}]{{2,8}}(?![{_UNSPACED}])")
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+")

# ICU writes Чайка as "Čajka". The press and passports don't, and they differ among themselves.
_CYRILLIC = {"ж": "zh", "х": "kh", "ц": "ts", "ч": "ch", "ш": "sh", "щ": "shch", "ь": "", "ъ": ""}
_PRESS = str.maketrans(_CYRILLIC | {"й": "y", "ю": "yu", "я": "ya", "є": "ye", "ї": "yi", "ə": "a"})
_PASSPORT = str.maketrans(
    _CYRILLIC | {"й": "i", "ю": "iu", "я": "ia", "є": "ie", "ї": "i", "ə": "e"}
    | {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"}
)  # fmt: skip
_UKRAINIAN = str.maketrans({"и": "y", "г": "h"})


@cache
def _transliterator(rules: str) -> Any:
    return icu.Transliterator.createInstance(rules)


@cache
def _word_pattern() -> re.Pattern[str]:
    # Python's \w leaves out the marks, without which Hindi or vowelled Arabic would fall into letters.
    marks = "".join(char for char in map(chr, range(0x300, 0xFE30)) if unicodedata.category(char)[0] == "M")
    inside = f"[{marks}\u00ad\u200c\u200d\uff9e\uff9f]*"
    return re.compile(f"[{_UNSPACED}]{inside}|(?:[^\\W_{_UNSPACED}]+{inside})+")


def _latin(text: str) -> str:
    return str(_transliterator("Any-Latin; Latin-ASCII; Lower").transliterate(text))


def _letters(text: str) -> str:
    return "".join(char for char in text if char.isalnum() and unicodedata.category(char) != "Lm")


@lru_cache(1 << 17)
def spellings(word: str) -> tuple[str, ...]:
    """The word's term, and then other ways in which it is commonly written in plain Latin letters."""
    word = unicodedata.normalize("NFKC", word).lower()
    if _IS_UNSPACED.match(word):
        return (str(_transliterator("Traditional-Simplified").transliterate(word)),)
    if word.isascii():
        return (_letters(word) or "\ufffd",)
    clipped = re.sub("[иы]й$", "y", re.sub("^е", "ye", word))
    forms = [word.translate(_PRESS), word.translate(_PASSPORT), clipped.translate(_PRESS), word]
    if re.search("[іїєґ]|ьк", word):
        forms += [word.translate(_UKRAINIAN).translate(table) for table in (_PRESS, _PASSPORT)]
    found = (_letters(form if form.isascii() else _latin(form)) for form in dict.fromkeys(forms))
    return tuple(dict.fromkeys(filter(None, found))) or ("\ufffd",)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def find(text: str) -> Iterator[re.Match[str]]:
    """The words of a text that is `composed`."""
    return (_ASCII_WORD if text.isascii() else _word_pattern()).finditer(text)


def fold(text: str, others: set[str]) -> str:
    """Text in which ASCII punctuation and spaces part the terms. Other spellings are added to `others`."""
    if text.isascii():
        return text
    found = list(map(spellings, _word_pattern().findall(composed(text))))
    others.update(other for each in found if len(each) > 1 for other in each[1:])
    return " ".join([each[0] for each in found])


def readings(name: str) -> Iterator[str]:
    """A Chinese, Japanese or Korean name in Latin letters: by syllable, and as family and given name."""
    for run in _SHORT_NAME.findall(composed(name)):
        syllables = [_letters(_latin(char)) for char in run]
        yield from filter(None, [*syllables, "".join(syllables[1:]), _letters(_latin(run))])
