"""Erasing for good: it is planned, done, and then checked by a scan that knows nothing about the plan's steps."""
