"""Ways to reach a person. They send, and never decide."""
