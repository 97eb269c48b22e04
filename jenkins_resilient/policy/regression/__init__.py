"""Tells a regression from a flake, by repeating a test and weighing what it does against its record."""
