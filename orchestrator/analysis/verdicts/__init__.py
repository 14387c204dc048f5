"""The verdict, and the rules that stored and live comparisons share."""
