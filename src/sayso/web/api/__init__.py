"""The JSON routes, one module a subject."""
