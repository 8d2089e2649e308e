"""A folder for each command. No command imports another."""
