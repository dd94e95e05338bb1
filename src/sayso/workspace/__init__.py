"""Checkpoints of the files that an agent works on, and the undoing of what it did to them."""
