"""The host's clock, only until the call returns."""

from orchestrator.protocol.replies import Wall
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers.wall import WallTimer


class LaunchTimer(WallTimer):
    """The queue is drained before each block, and the parent keeps blocks too short to fill it."""

    waits_for_device = False


def typical_wall(instance: Instance) -> Wall:
    """A call that is clocked singly adds the device's time to the host's, so it is issued apart."""
    timer = WallTimer(instance, "warm")
    seconds = timer.typical()
    return Wall(seconds, seconds if timer.in_blocks else LaunchTimer(instance, "warm").typical())


TIMER = LaunchTimer
