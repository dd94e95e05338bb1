"""The form of the log. No I/O, no clock."""
