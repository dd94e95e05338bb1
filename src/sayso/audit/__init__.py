"""The log's format, and its verifier. No I/O, no clock, and nothing of the service that writes it."""
