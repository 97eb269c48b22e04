"""`jr why`."""
