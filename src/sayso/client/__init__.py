"""The calling side of the HTTP interface. It also starts the local service."""
