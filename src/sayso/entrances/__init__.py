"""The ways in which an agent's call reaches Sayso."""
