"""What each command does, from typed options to typed results. Nothing here parses arguments."""
