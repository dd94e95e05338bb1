"""The words and rules that every other package shares. No I/O, no clock."""
