"""Creates the table `broken_paths`: each TCP `stream` that an MTU black hole or an idle time-out explains.

Other checks leave these streams out, so that their losses, resets and missing answers are not reported again.
"""

from .black_holes_table import create_black_holes
from .context import NetworkContext
from .idle_timeouts_table import create_idle_timeouts


def create_broken_paths(packets: NetworkContext) -> None:
    create_black_holes(packets)
    create_idle_timeouts(packets)
    packets.create_table("broken_paths", "SELECT stream FROM black_holes UNION SELECT stream FROM idle_timeouts")
