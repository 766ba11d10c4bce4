"""Choosing one caption among several values, as followthemoney does."""

import polars as pl
from rigour.langs import LangStr, iso_639_alpha3
from rigour.names.pick import pick_lang_name

# rigour compares every name with every other.
_MOST_COMPARED = 1000
_LATIN = r"^[A-Za-zÀ-ÖØ-öø-ſ .,'&()-]*[A-Za-z][A-Za-zÀ-ÖØ-öø-ſ .,'&()-]*$"


def _pick_name(values: list[str], langs: list[str | None]) -> str:
    # A statement keeps whatever `lang` it came with, but rigour takes only ISO 639-3.
    names = [LangStr(value, iso_639_alpha3(lang) if lang else None) for value, lang in zip(values, langs, strict=True)]
    return pick_lang_name(names) or values[0]


def pick(rows: pl.DataFrame) -> pl.DataFrame:
    """The `n` and `value` of each entity's caption. Of values that are no names, that of the lowest statement id."""
    rows = rows.sort("n", "id").with_columns(
        is_latin=pl.col("value").str.contains(_LATIN), has_latin=pl.col("value").str.contains(r"\p{Latin}")
    )
    groups = rows.group_by("n").agg(
        pl.col("value", "lang").head(_MOST_COMPARED),
        latin=pl.col("value").filter("is_latin").first(),
        is_name=(pl.col("prop_type") == "name").first(),
        # rigour always takes the only Latin name, but first transliterates the others, which is slow.
        is_evident=(pl.col("is_latin").sum() == 1) & (pl.col("has_latin").sum() == 1) & (pl.col("lang").count() == 0),
    )
    is_open = pl.col("is_name") & ~pl.col("is_evident")
    first = pl.when("is_name").then("latin").otherwise(pl.col("value").list.first())
    asked = groups.filter(is_open)
    picked = pl.Series([_pick_name(*pair) for pair in asked.select("value", "lang").iter_rows()], dtype=pl.String)
    return pl.concat([groups.filter(~is_open).select("n", value=first), asked.select("n", value=picked)])
