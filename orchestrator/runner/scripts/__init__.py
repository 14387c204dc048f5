"""Steps through existing benchmark scripts, and measures each call of a timer in them."""
