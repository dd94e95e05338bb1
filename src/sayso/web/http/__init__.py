"""What every route shares: credentials, bodies, errors, origins and rate limits."""
