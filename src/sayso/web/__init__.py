"""The HTTP server. It only translates to and from the use cases of `sayso.service`."""
