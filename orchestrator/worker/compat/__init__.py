"""Reaches the private names of torch and Triton, and says which version lacks one."""
