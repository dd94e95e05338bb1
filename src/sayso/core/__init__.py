"""The types and helpers that every other package shares. No I/O, no clock."""
