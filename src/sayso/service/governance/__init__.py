"""Changes of the policy, people and credentials: made at once, or as requests where the policy says so."""
