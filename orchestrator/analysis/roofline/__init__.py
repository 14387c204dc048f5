"""A machine's ceilings, and where a row stands under them."""
