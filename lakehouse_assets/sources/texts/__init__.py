"""What analysis, translation and vectors share: the texts of a dataset, and the results kept for each."""
