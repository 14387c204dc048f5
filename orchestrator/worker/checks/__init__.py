"""Gathers the evidence that `gates/` judges."""
