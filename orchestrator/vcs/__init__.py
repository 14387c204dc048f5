"""git, and private checkouts of revisions."""
