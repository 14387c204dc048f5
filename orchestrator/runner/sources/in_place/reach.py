"""Splits the record of all that a program ran into one for each of its rows."""

from collections.abc import Collection

from orchestrator.protocol.replies import Reach


def with_tests(whole: Reach, tests: Collection[str]) -> Reach:
    """Returns what the program ran outside every test, together with what these tests ran."""
    own = [each for each in whole.of_tests if each.test in tests]
    ran = {*whole.ran}.union(*(each.ran for each in own))
    launched = {*whole.launched}.union(*(each.launched for each in own))
    return whole._replace(ran=tuple(ran), launched=tuple(launched), of_tests=())
