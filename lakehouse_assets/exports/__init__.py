"""Everything that is made from a snapshot."""
