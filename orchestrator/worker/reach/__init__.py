"""Records which of the project's functions and kernels each row runs, at no cost to a warm call."""
