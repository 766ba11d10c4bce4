"""The `lakehouse` command: parse, call, print."""
