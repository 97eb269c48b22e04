"""Why a test fails: which experiments to make, and what they prove."""
