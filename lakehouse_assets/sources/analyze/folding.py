"""The form in which names are compared: whole words, without case, accents or punctuation."""

import polars as pl

# In scripts without spaces each character is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = rf"[{_UNSPACED}]|\p{{L}}(?:\.\p{{L}}\b)+|[\p{{L}}\p{{N}}\p{{M}}\u00ad--[{_UNSPACED}]]+"
BETWEEN = rf"[^\p{{L}}\p{{N}}\p{{M}}{_UNSPACED}]*"
_SILENT = r"[.\u00ad\u0300-\u036f\u0591-\u05c7\u064b-\u065f]"
_PLAIN = {"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "ς": "σ"}


def key(names: pl.Expr) -> pl.Expr:
    words = names.str.extract_all(WORD).list.join(" ")
    return words.str.normalize("NFKD").str.to_lowercase().str.replace_all(_SILENT, "").str.replace_many(_PLAIN)
