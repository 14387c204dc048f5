"""The steps that a CI service runs: from a commit or a pull request to a verdict."""
