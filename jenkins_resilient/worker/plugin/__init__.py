"""The pytest plugin through which jr collects and runs a pytest suite."""
