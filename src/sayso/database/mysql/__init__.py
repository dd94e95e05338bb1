"""MySQL 8 and MariaDB 10.5 and later, with InnoDB."""
