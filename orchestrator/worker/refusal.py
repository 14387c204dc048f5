"""The error that any part of a worker may raise. It imports nothing, so all can import it."""


class Refusal(Exception):
    """The harness cannot do what the benchmark asks. The message is the whole explanation."""
