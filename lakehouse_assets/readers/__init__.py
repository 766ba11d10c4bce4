"""Outside formats, read into frames of statements."""
