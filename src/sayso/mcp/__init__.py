"""The Model Context Protocol: its messages, and the ways to reach a server."""
