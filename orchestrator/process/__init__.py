"""Workers as the operating system sees them: their environment, their cores, and their end.

Each worker runs under a *supervisor*, a small process that ends it and all its descendants once the
*lifeline*, a pipe from the parent, closes.
"""
