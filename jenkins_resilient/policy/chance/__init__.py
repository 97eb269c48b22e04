"""A suite's chance of going green."""
