"""Makes Triton's interpreter compute what a GPU would, and watches its accesses to memory."""
