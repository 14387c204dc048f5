"""How many samples to take, and whose turn it is."""
