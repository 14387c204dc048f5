"""`--build`: builds both sides at once, and keeps each build for the next command."""
