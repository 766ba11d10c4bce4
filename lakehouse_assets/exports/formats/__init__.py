"""The published formats, an exporter in each file."""
