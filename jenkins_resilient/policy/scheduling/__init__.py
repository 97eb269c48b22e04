"""What runs next, how often, and with what verdict."""
