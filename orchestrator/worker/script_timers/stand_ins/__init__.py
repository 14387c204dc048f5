"""For each family of timers: what a call times, and the answer in that timer's form and unit."""
