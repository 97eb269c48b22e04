"""pytest, whose processes converse with jr and so have an executor of their own. Their side is in `worker`."""
