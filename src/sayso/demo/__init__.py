"""What `sayso demo` plays: a shop, its MCP server, and an agent that follows a script."""
