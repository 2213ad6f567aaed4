"""Attributes each pause in a TCP connection to the network, the server, the receiver, or idling.

A *turn* is a run of data packets in one direction: a request or a response. These tables are made:

- `retransmitted`: the segments that were sent again.
- `legs`: for each connection that is examined, the two parts of its round trip: from the place of the capture to the
  server and back, and likewise to the client.
- `steps`: the packets of each connection that is examined, with the pause before each. `data_before`
  counts the earlier data packets, so a data packet shares its count with the packets without data just before it:
  the packets data, ACK, ACK, data have the counts 0, 1, 1, 1.
- `lead_times`: the `silence` before each data packet, which is the time that neither loss nor a zero window explains.
- `waits`: each wait of a request for the server's response.
- `delayed_acks`: each wait of a sender for an acknowledgement that the receiver held back.
- `time_split`: a row for each connection in `steps`, with its seconds divided by cause.
"""

from .delayed_acks_table import DELAYED_ACKS
from .packet_steps_table import STEPS
from .response_waits_table import WAITS
from .retransmitted_table import RETRANSMITTED
from .round_trip_legs_table import legs_query
from .silence_before_data_table import LEAD_TIMES
from .time_split_table import TIME_SPLIT

__all__ = ["RETRANSMITTED", "pause_tables"]


def pause_tables(shortest_s: float) -> dict[str, str]:
    """Return the query for each table, in the order in which they must be made.

    A connection that lasts less than `shortest_s` is examined only if it had loss or a zero window.
    """
    return {
        "retransmitted": RETRANSMITTED,
        "legs": legs_query(shortest_s),
        "steps": STEPS,
        "lead_times": LEAD_TIMES,
        "waits": WAITS,
        "delayed_acks": DELAYED_ACKS,
        "time_split": TIME_SPLIT,
    }
