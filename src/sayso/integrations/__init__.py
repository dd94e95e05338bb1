"""Sayso for Python code: `guard()`, and one module for each agent framework."""
