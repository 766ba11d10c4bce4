"""The statement store: immutable parquet files, the translog, one writer and snapshots."""
