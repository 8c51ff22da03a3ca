"""MySQL and MariaDB, as the tools use them."""
