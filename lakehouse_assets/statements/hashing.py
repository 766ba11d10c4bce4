"""Hashes of whole columns. Unlike polars' own, they are the same in every release."""

import polars as pl
import polars_hash


def sha1(text: pl.Series) -> pl.Series:
    return text.to_frame("text").select(polars_hash.col("text").nchash.sha1().alias(text.name)).to_series()


def short(text: pl.Series) -> pl.Series:
    """64 bits, for telling whether one text has changed."""
    return text.to_frame("text").select(polars_hash.col("text").nchash.xxh3_64().alias(text.name)).to_series()
