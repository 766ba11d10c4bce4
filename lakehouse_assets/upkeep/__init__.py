"""Looking after a dataset: compacting, collecting, erasing and verifying."""
