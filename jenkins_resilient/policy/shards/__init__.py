"""Splitting a plan into shards, and joining their records."""
