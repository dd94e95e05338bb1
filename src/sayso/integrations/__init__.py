"""The adapters for agent frameworks."""
