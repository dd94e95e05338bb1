"""The effects of SQL."""
