"""The server of `sayso db`. It holds the connection, so the engine can bound what a call does."""
