"""Searching the requests: their text, their terms in the index, and keeping that index."""
