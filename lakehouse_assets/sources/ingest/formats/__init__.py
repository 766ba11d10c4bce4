"""Readers of file formats. Only worker processes import them."""
