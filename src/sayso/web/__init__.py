"""The HTTP API and the inbox. They only translate to and from the use cases of `sayso.service`."""
