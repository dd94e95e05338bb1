"""The relay between an MCP client and a server: a state machine with no I/O. Messages go in, and actions come out."""
