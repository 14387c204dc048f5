"""What the parent and its workers say to each other, and the shape of a stored row."""
