"""The write-gate check: do a database server's writes wait for a person? write-gate.md has the method."""
