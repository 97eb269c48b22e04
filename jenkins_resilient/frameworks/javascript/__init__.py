"""What Jest, Vitest and Playwright Test share. Each job is one run of the tool, with the tool's own workers."""
