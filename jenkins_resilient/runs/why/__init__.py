"""`jr why`, and its short form within an ordinary run."""
