"""Telling people and agents of requests."""
