"""What `sayso demo` plays: a shop, and an agent that follows a script."""
