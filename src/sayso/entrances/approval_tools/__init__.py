"""The MCP server whose tools let a model ask a person."""
