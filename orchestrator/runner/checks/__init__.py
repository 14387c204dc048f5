"""The checks of a result that the parent steers: against BASE's, or in a worker of their own."""
