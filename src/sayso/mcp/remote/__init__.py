"""A server that is reached over HTTP. `transport` runs on an event loop, and `server` gives it one."""
