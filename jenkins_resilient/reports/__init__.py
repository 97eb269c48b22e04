"""Everything that is drawn from the record of a run."""
