"""Tables, migrations and transactions. Nothing here decides."""
