"""Sayso: no AI agent writes without a person's say-so."""
