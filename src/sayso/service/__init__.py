"""The use cases. Every entrance calls these, and nothing else changes the store."""
