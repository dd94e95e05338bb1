"""People and agents, and their credentials."""
