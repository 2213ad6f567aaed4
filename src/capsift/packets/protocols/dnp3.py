"""DNP3: the functions and objects between stations, and every control."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# Functions 2 to 6 write, select and operate. Functions 13 to 18 restart, initialise, start and stop.
_IS_CONTROL = "function BETWEEN 2 AND 6 OR function BETWEEN 13 AND 18"
_CONFIRM = 0

# A row for each message, which is the `nth` of its packet, from 1. A Wireshark field such as "dnp3.al.func" is a list
# of texts, with the values of all the packet's messages. `nums` turns such a list into numbers.
_NUMBERED = """
SELECT *,
    nums("dnp3.al.func") AS packet_functions,
    generate_subscripts("dnp3.al.func", 1) AS nth
FROM packet_details
"""

# Each message, with its function, whether the packet's objects belong to it, and which link frame names its stations.
_MATCHED = f"""
SELECT *,
    packet_functions[nth] AS function,
    -- A confirmation has no objects. So if the packet has just one other message, that message owns all the objects.
    len(list_filter(packet_functions, lambda code: code != {_CONFIRM})) AS non_confirmations,
    function != {_CONFIRM} AND non_confirmations = 1 AS owns_objects,
    -- Each link frame names the stations. If a long message takes several, the frames no longer line up with the
    -- messages, so the first frame stands for all.
    if(len("dnp3.src") = len(packet_functions), nth, 1) AS nth_link_frame
FROM numbered
"""

# Each message, with its stations and the objects that it owns.
_WITH_VALUES = """
SELECT frame, nth, src, dst, function,
    nums("dnp3.src")[nth_link_frame] AS from_station,
    nums("dnp3.dst")[nth_link_frame] AS to_station,
    if(owns_objects, nums("dnp3.al.obj"), NULL) AS objects,
    if(owns_objects, nums("dnp3.al.index"), NULL) AS points,
    if(owns_objects, nums("dnp3.ctl.op"), NULL) AS operations
FROM matched
"""

_MESSAGES = with_tables(numbered=_NUMBERED, matched=_MATCHED, select=_WITH_VALUES)

# Each function that one station sent another. A column `label@field` is shown with Wireshark's names for its numbers.
_FUNCTIONS = """
SELECT src, from_station, dst, to_station,
    function AS "function@dnp3.al.func",
    count(*) AS count,
    each_of(objects) AS "objects@dnp3.al.obj",
    min(frame) AS frame
FROM dnp3 GROUP BY ALL ORDER BY count DESC, frame
"""

_CONTROLS = f"""
SELECT src, to_station, function AS "function@dnp3.al.func", points, operations AS "operations@dnp3.ctl.op", frame
FROM dnp3 WHERE {_IS_CONTROL} ORDER BY frame, nth
"""

SUMMARY = Protocol(
    layers=("dnp3",),
    setup=f"CREATE TABLE dnp3 AS {_MESSAGES}",
    views={"functions": _FUNCTIONS, "controls": _CONTROLS},
)
PROTOCOLS.add("dnp3", SUMMARY, order=230)
