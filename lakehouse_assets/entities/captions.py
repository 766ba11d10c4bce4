"""Choosing one caption among several values, as followthemoney does."""

import polars as pl

from lakehouse_assets.entities import name_choice
from lakehouse_assets.parallel import cores
from lakehouse_assets.processes import Pool
from lakehouse_assets.statements import hashing

# rigour compares every name with every other.
_MOST_COMPARED = 1000
# So many entities with a name to transliterate repay the start of a process.
_MANY_TO_TRANSLITERATE = 3000
_LATIN = r"^[A-Za-zÀ-ÖØ-öø-ſ .,'&()-]*[A-Za-z][A-Za-zÀ-ÖØ-öø-ſ .,'&()-]*$"


def pick(rows: pl.DataFrame, known: pl.DataFrame | None = None) -> pl.DataFrame:
    """The `n` and `value` of each entity's caption. Of values that are no names, that of the lowest statement id.

    Where rigour had the choice, `among` is a hash of the names. A choice that is `known` by it is not made again.
    """
    if rows.is_empty():
        return rows.select("n", "value", among=pl.lit(None, pl.UInt64))
    rows = rows.sort("n", "id").with_columns(
        is_latin=pl.col("value").str.contains(_LATIN), has_latin=pl.col("value").str.contains(r"\p{Latin}")
    )
    groups = rows.group_by("n").agg(
        pl.col("value", "lang").head(_MOST_COMPARED),
        latin=pl.col("value").filter("is_latin").first(),
        is_name=(pl.col("prop_type") == "name").first(),
        is_mixed=~pl.col("has_latin").all(),
        # rigour always takes the only Latin name, but first transliterates the others, which is slow.
        is_evident=(pl.col("is_latin").sum() == 1) & (pl.col("has_latin").sum() == 1) & (pl.col("lang").count() == 0),
    )
    is_open = pl.col("is_name") & ~pl.col("is_evident")
    first = pl.when("is_name").then("latin").otherwise(pl.col("value").list.first())
    choices = groups.filter(is_open)
    among = hashing.short(choices.select(among=pl.struct("value", "lang").struct.json_encode()).to_series())
    earlier = pl.DataFrame(schema={"among": pl.UInt64, "value": pl.String}) if known is None else known
    choices = choices.with_columns(among).join(earlier.select("among", chosen="value").unique("among"), "among", "left")
    asked = choices.filter(pl.col("chosen").is_null())
    is_slow = asked["is_mixed"].sum() >= _MANY_TO_TRANSLITERATE and cores() > 1
    names = asked.select("value", "lang").rows()
    with Pool(name_choice.__name__, 1) as pool:
        picked = pl.Series(pool.call("pick", names) if is_slow else name_choice.pick(names), dtype=pl.String)
    found = [
        asked.select("n", "among", value=picked),
        choices.drop_nulls("chosen").select("n", "among", value="chosen"),
    ]
    return pl.concat([*found, groups.filter(~is_open).select("n", value=first)], how="diagonal")
