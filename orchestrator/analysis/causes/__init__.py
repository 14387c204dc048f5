"""Says what else moved in a row that changed."""
