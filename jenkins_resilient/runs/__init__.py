"""The one lifecycle and the one loop, and a module for each kind of run."""
