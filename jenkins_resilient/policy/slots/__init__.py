"""How many slots a run should have, and whether its tests collide."""
