"""The gateway: the servers of config.yaml over Streamable HTTP, each behind the same relay as `sayso run`."""
