"""Runs inside the user's interpreter (Python 3.9+): the standard library and pytest only, and no threads."""
