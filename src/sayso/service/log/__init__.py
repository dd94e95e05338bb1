"""The signed log: checkpoints, search, export and erasure."""
