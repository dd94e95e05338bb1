"""What the service does for databases: their catalogues, the commits of `sayso db`, rehearsals and undo."""
