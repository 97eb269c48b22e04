// It has no test.
