"""Judgements, the canonical ids that follow from them, and finding duplicates."""
