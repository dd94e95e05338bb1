"""`guard()`: Python functions behind the gate."""
