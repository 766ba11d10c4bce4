"""Everything that writes statements."""
