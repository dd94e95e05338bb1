"""Evaluates a call against a policy. No I/O, no clock."""
