"""What is remembered of each test, and what follows from it."""
