"""Siemens S7: each station's operations on a PLC, and the memory that was read and written.

A packet may hold several messages. Each Wireshark field is a list, with values for only the messages that have that
field. So a message finds its value by counting the packet's messages so far that have the field. For example, only
replies have an error class, so in a packet of a job and two replies, the third message has the second error class.

`nums` turns a field's list of texts into numbers. A column `label@field` shows Wireshark's names for its numbers.
"""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# Message kinds, the values of `s7comm.header.rosctr`. A job is a request, and the two kinds of ack are replies.
_JOB = 1
_ACK = 2
_ACK_DATA = 3
_USER_DATA = 7
# Functions.
_READ_VAR = 4
_WRITE_VAR = 5
# The functions that change a PLC: Write Var, the three steps of a download, PI services such as start, and stop.
_S7_CHANGES = "5, 26, 27, 28, 40, 41"

# The packet's messages up to and including this one.
_SO_FAR = "OVER (PARTITION BY frame ORDER BY nth)"

# A row for each message, which is the `nth` of its packet, from 1. Every message has a kind.
_NUMBERED = """
SELECT *,
    generate_subscripts("s7comm.header.rosctr", 1) AS nth,
    unnest(nums("s7comm.header.rosctr")) AS kind
FROM packet_details
"""

# Each message, with its error. Only a reply has an error class, which is 0 for success.
_WITH_ERRORS = f"""
SELECT *,
    kind IN ({_ACK}, {_ACK_DATA}) AS is_reply,
    count(*) FILTER (is_reply) {_SO_FAR} AS nth_reply,
    if(is_reply, nullif(nums("s7comm.header.errcls")[nth_reply], 0), NULL) AS error
FROM numbered
"""

# Each message, with its function. Jobs and successful replies with data have one. The other messages do only if the
# packet has as many functions as messages.
_WITH_FUNCTIONS = f"""
SELECT *,
    len("s7comm.param.func") = len("s7comm.header.rosctr") AS all_have_function,
    all_have_function OR kind = {_JOB} OR (kind = {_ACK_DATA} AND error IS NULL) AS has_function,
    count(*) FILTER (has_function) {_SO_FAR} AS nth_function,
    if(has_function, nums("s7comm.param.func")[nth_function], NULL) AS function
FROM with_errors
"""

# Each message, with its service. Only user data has one.
_WITH_SERVICES = f"""
SELECT *,
    count(*) FILTER (kind = {_USER_DATA}) {_SO_FAR} AS nth_user_data,
    if(kind = {_USER_DATA}, nums("s7comm.param.userdata.funcgroup")[nth_user_data], NULL) AS service
FROM with_functions
"""

# Each message, with its number of items, which are places in the PLC's memory. Only reads and writes have any.
_WITH_ITEM_COUNTS = f"""
SELECT *,
    function IN ({_READ_VAR}, {_WRITE_VAR}) AS has_items,
    count(*) FILTER (has_items) {_SO_FAR} AS nth_with_items,
    if(has_items, nums("s7comm.param.itemcount")[nth_with_items], 0) AS item_count
FROM with_services
"""

# Each message, with its slice of the packet's lists of items. The counts 2 and 3 give the slices 1:2 and 3:5.
_WITH_ITEM_SLICES = rf"""
SELECT frame, from_client, kind, function, error, service, COLUMNS('^s7comm\.param\.item\.'),
    if(from_client, src, dst) AS station,
    if(from_client, dst, src) AS plc,
    (sum(item_count) {_SO_FAR})::BIGINT AS last_item,
    last_item - item_count + 1 AS first_item
FROM with_item_counts
"""

_MESSAGES = with_tables(
    numbered=_NUMBERED,
    with_errors=_WITH_ERRORS,
    with_functions=_WITH_FUNCTIONS,
    with_services=_WITH_SERVICES,
    with_item_counts=_WITH_ITEM_COUNTS,
    select=_WITH_ITEM_SLICES,
)

_TOTALS = f"""
SELECT count(*) FILTER (kind = {_JOB} AND function IN ({_S7_CHANGES})) AS changes,
    count(error) AS errors
FROM s7
"""

# Each function or service that a station used on a PLC.
_OPERATIONS = f"""
SELECT station, plc,
    function AS "function@s7comm.param.func",
    service AS "service@s7comm.param.userdata.funcgroup",
    count(*) FILTER (kind = {_JOB} OR (kind = {_USER_DATA} AND from_client)) AS requests,
    each(error) AS "errors@s7comm.header.errcls",
    min(frame) AS frame
FROM s7 GROUP BY station, plc, function, service ORDER BY requests DESC, frame
"""

# Each item of each job. Several `unnest`s in one SELECT go through their lists side by side.
_ITEMS = f"""
SELECT frame, plc, function,
    unnest(nums("s7comm.param.item.area")[first_item:last_item]) AS area,
    unnest(nums("s7comm.param.item.db")[first_item:last_item]) AS block,
    unnest(nums("s7comm.param.item.address.byte")[first_item:last_item]) AS byte
FROM s7 WHERE kind = {_JOB}
"""

# Those items, summed up for each area and data block of a PLC.
_MEMORY = f"""
SELECT plc, area AS "area@s7comm.param.item.area",
    nullif(block, 0) AS db,
    each(byte) AS bytes,
    count(*) FILTER (function = {_READ_VAR}) AS reads,
    count(*) FILTER (function = {_WRITE_VAR}) AS writes,
    min(frame) AS frame
FROM items GROUP BY plc, area, db ORDER BY writes DESC, frame
"""

SUMMARY = Protocol(
    layers=("s7comm",),
    extra_fields=("s7comm.param.itemcount",),
    setup=f"CREATE TABLE s7 AS {_MESSAGES}",
    facts=_TOTALS,
    views={"operations": _OPERATIONS, "memory": with_tables(items=_ITEMS, select=_MEMORY)},
)
PROTOCOLS.add("s7comm", SUMMARY, order=220)
