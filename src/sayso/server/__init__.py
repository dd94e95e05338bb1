"""One process of the service."""
