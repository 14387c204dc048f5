"""The worker's half of each measure."""
