"""Two versions side by side: their checkouts, and the comparison of them."""
