"""Judges calls. No I/O, no clock."""
