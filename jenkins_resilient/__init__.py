"""Run each test as an independent, retried job, and know the suite's chance of going green."""

__version__ = "0.1.0"
