"""The keys under which an entity is filed in the inverted index. Duplicates share at least one."""

from collections.abc import Callable
from string import ascii_lowercase

import polars as pl
from normality import ascii_text
from rigour.names import remove_org_types

from lakehouse_assets.statements import ontology

NEAR, EXACT, STRONG = range(3)
"""What a key stands for: part of a name, all of it, or a value that identifies by itself."""

_WORDS_PER_NAME = 6
_NAME_CHARACTERS = 300
_STRONG_TYPES = ["identifier", "email", "phone"]
_DATES = ["birthDate", "incorporationDate"]
_NAME_PARTS = ["firstName", "middleName", "fatherName", "lastName"]
# Spellings that schemes of transliteration disagree on, each brought to one letter.
_SOUNDS = {
    **dict.fromkeys(["schtsch", "shch", "sch", "sh", "sz", "zh", "z"], "s"),
    **dict.fromkeys(["tsch", "tch", "ch", "cz", "ts", "tz", "ck", "c", "q"], "k"),
    **dict.fromkeys(["ya", "ja", "ia", "ae"], "a"),
    **dict.fromkeys(["yu", "ju", "iu", "ue", "ou"], "u"),
    **dict.fromkeys(["ye", "je", "ie"], "e"),
    **dict.fromkeys(["yo", "jo", "io", "oe"], "o"),
} | {"kh": "h", "gh": "g", "ph": "f", "th": "t", "w": "v", "x": "ks", "y": "i", "j": "i"}
_DOUBLES = {letter * count: letter for count in (3, 2) for letter in ascii_lowercase}

_is_matchable = ontology.by_property(lambda _, prop: prop.matchable, pl.Boolean, for_id=False)
_words = pl.col("words")


def _per_distinct(values: pl.Series, change: Callable[[str], str], where: pl.Series) -> pl.Series:
    distinct = values.filter(where).unique()
    return values.replace(distinct, pl.Series(map(change, distinct), dtype=pl.String)) if len(distinct) else values


def _spelled(rows: pl.DataFrame) -> pl.DataFrame:
    """Turn `value` into `words` that are the same in any script, case and spelling."""
    words = pl.col("value").str.replace_all(r"[.'’`]", "").str.extract_all(r"[\p{L}\p{M}\p{N}]+")
    rows = rows.with_row_index("row").select("row", "n", word=words).explode("word").drop_nulls()
    latin = _per_distinct(rows["word"], ascii_text, rows["word"].str.contains(r"[^\x00-\x7f]"))
    folded = latin.str.to_lowercase().str.replace_all("[^a-z0-9]", "")
    folded = folded.str.replace_many(_SOUNDS, leftmost=True).str.replace_many(_DOUBLES, leftmost=True)
    rows = rows.with_columns(words=folded.zip_with(folded != "", rows["word"]))
    return rows.group_by("row", maintain_order=True).agg(pl.col("n").first(), _words).drop("row")


def names(values: pl.DataFrame) -> pl.DataFrame:
    """Each entity's names as `words`, without legal forms. An Address is named by its full text."""
    is_name = (pl.col("prop_type") == "name") & _is_matchable("entity_schema")
    named = values.filter(is_name | (pl.col("prop") == "full"))
    parts = values.filter(pl.col("prop").is_in(_NAME_PARTS)).join(named, on="n", how="anti", maintain_order="left")
    parts = parts.group_by("n", "entity_schema", maintain_order=True).agg(pl.col("value").str.join(" "))
    rows = pl.concat([named.select(parts.columns), parts])
    text = rows["value"].str.head(_NAME_CHARACTERS).str.to_lowercase()
    bare = _per_distinct(text, lambda name: remove_org_types(name, " "), rows["entity_schema"] != "Person")
    # A company may be called nothing but "Holding Limited".
    keeps_form = (rows["entity_schema"] == "Person") | ~bare.str.contains(r"\w")
    return _spelled(rows.with_columns(value=text.zip_with(keeps_form, bare))).unique(maintain_order=True)


def other_scripts(values: pl.DataFrame) -> pl.Series:
    """The entities that have a name in a script other than Latin."""
    return values.filter((pl.col("prop_type") == "name") & pl.col("value").str.contains(r"[\p{L}--\p{Latin}]"))["n"]


def dates(values: pl.DataFrame) -> pl.DataFrame:
    """When each entity was born or founded."""
    return values.filter(pl.col("prop").is_in(_DATES)).select("n", date=pl.col("value").str.head(10))


def _keyed(rows: pl.DataFrame, kind: int, space: str, *parts: pl.Expr | str) -> pl.DataFrame:
    name = pl.col("name") if "name" in rows else pl.lit(None, pl.Int64)
    key = pl.concat_str(pl.lit(space), *parts, separator="|").hash()
    return rows.select("n", name=name, key=key, kind=pl.lit(kind, pl.UInt8))


def postings(values: pl.DataFrame, named: pl.DataFrame) -> pl.DataFrame:
    """`key`, `kind`, the entity `n`, and the number of the `name` that the key was made from."""
    words = named.select("n", "name", word=_words.list.head(_WORDS_PER_NAME)).explode("word").unique()
    word, other = pl.col("word"), pl.col("word_right")
    couples = words.join(words.drop("n"), on="name").filter(word != other)
    single = named.filter(_words.list.len() == 1).with_columns(word=_words.list.first())
    days = dates(values).filter(pl.col("date").str.len_bytes() == 10)
    consonants = _words.list.eval(pl.element().str.replace_all("[aeiouh]", "")).list.sort().list.join(" ")
    matchable = values.filter(_is_matchable("entity_schema"))
    codes = matchable.filter(pl.col("prop_type").is_in(_STRONG_TYPES))
    codes = codes.select("n", code=pl.col("value").str.to_lowercase().str.replace_all(r"[\W_]", ""))
    found = [
        _keyed(named, EXACT, "sorted", _words.list.sort().list.join(" ")),
        _keyed(named, NEAR, "joined", _words.list.join("")),
        _keyed(named, NEAR, "consonants", consonants),
        # One typo leaves the other words whole, and one end of its own word.
        _keyed(couples, NEAR, "head", word, other.str.head(2)),
        _keyed(couples, NEAR, "tail", word, other.str.tail(2)),
        _keyed(couples.filter(word < other), NEAR, "heads", word.str.head(4), other.str.head(4)),
        _keyed(single, NEAR, "start", word.str.head(4)),
        _keyed(single, NEAR, "end", word.str.tail(4)),
        # A date makes a rare key out of the most common name.
        _keyed(words.join(days, on="n"), NEAR, "day", word.str.head(3), "date"),
        _keyed(codes.filter(pl.col("code").str.len_chars() > 4), STRONG, "code", "code"),
    ]
    return pl.concat(found).unique()
