"""Makes rows of a script that calls no timer, from the parts that its workers report."""
