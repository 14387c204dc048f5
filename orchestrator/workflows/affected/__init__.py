"""`--affected`: keeps a record of what each row runs, and skips the rows that a change misses."""
