"""Times calls by the host's clock, only until they return."""

from orchestrator.protocol.replies import Wall
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers.wall import WallTimer


class LaunchTimer(WallTimer):
    """Times how long calls take to return, with no wait for the device.

    The queue is drained before each block, and the parent keeps blocks too short to fill it.
    """

    waits_for_device = False


def typical_wall(instance: Instance) -> Wall:
    """Returns quick readings of a call's wall time, and of the time that it takes to issue.

    Calls that are clocked singly add the device's time to the host's, so for those the second
    reading is taken apart.
    """
    timer = WallTimer(instance, "warm")
    seconds = timer.typical()
    return Wall(seconds, seconds if timer.in_blocks else LaunchTimer(instance, "warm").typical())


TIMER = LaunchTimer
