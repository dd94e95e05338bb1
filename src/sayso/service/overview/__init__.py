"""The overview: what became of the calls of a period, and the prompts that a rule could end."""
