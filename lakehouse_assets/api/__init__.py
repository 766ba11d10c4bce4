"""The Python API: `Lake` and `Dataset`."""
