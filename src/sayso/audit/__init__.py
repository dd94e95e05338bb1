"""The form of the log, and its verifier. No I/O, no clock, and nothing of the service that writes it."""
