"""One thin module per command. Each imports its machinery late, so that `--help` stays quick."""
