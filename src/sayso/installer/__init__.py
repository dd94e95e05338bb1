"""Reading and rewriting the configuration of MCP clients."""
