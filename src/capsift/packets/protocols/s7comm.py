"""Siemens S7: each station's operations on a PLC, and the memory that was read and written."""

from .framework.protocol import PROTOCOLS, Protocol

# Message kinds.
_JOB = 1
_ACK = 2
_ACK_DATA = 3
_USER_DATA = 7
# Functions.
_READ_VAR = 4
_WRITE_VAR = 5
# The functions that change a PLC: Write Var, the three steps of a download, PI services such as start, and stop.
_S7_CHANGES = "5, 26, 27, 28, 40, 41"

SUMMARY = Protocol(
    layers=("s7comm",),
    extra_fields=("s7comm.param.itemcount",),
    # A row for each message. A packet may hold several, and each field lists the values of only those that have it.
    # So a message finds its value by counting the packet's messages so far that have the field: in a packet of a job
    # and two replies, the third message has the second error class.
    setup=f"""
        CREATE TABLE s7 AS
        WITH kinds AS (
            -- Every message has a kind. `nth` is its place in the packet.
            SELECT *, nums("s7comm.header.rosctr")[nth] AS kind
            FROM (SELECT *, generate_subscripts("s7comm.header.rosctr", 1) AS nth FROM packet_details)
        ), with_errors AS (
            -- Only replies have an error class, which is 0 for success.
            SELECT *, kind IN ({_ACK}, {_ACK_DATA}) AS is_reply, count(*) FILTER (is_reply) OVER so_far AS nth_reply,
                if(is_reply, nullif(nums("s7comm.header.errcls")[nth_reply], 0), NULL) AS error
            FROM kinds WINDOW so_far AS (PARTITION BY frame ORDER BY nth)
        ), with_functions AS (
            -- Jobs and successful replies with data have a function. So do the rest, if there is one for each message.
            SELECT *, len("s7comm.param.func") = len("s7comm.header.rosctr") AS all_have_function,
                all_have_function OR kind = {_JOB} OR (kind = {_ACK_DATA} AND error IS NULL) AS has_function,
                if(has_function, nums("s7comm.param.func")[count(*) FILTER (has_function) OVER so_far], NULL)
                    AS function
            FROM with_errors WINDOW so_far AS (PARTITION BY frame ORDER BY nth)
        ), with_items AS (
            -- Only reads and writes have items, which are places in the PLC's memory.
            SELECT *, function IN ({_READ_VAR}, {_WRITE_VAR}) AS has_items,
                if(has_items, nums("s7comm.param.itemcount")[count(*) FILTER (has_items) OVER so_far], 0) AS item_count
            FROM with_functions WINDOW so_far AS (PARTITION BY frame ORDER BY nth)
        )
        SELECT frame, from_client, if(from_client, src, dst) AS station, if(from_client, dst, src) AS plc,
            kind, function, error,
            if(kind = {_USER_DATA},
                nums("s7comm.param.userdata.funcgroup")[count(*) FILTER (kind = {_USER_DATA}) OVER so_far], NULL)
                AS service,
            -- The message's slice of the packet's lists of items.
            (sum(item_count) OVER so_far)::BIGINT AS last_item, last_item - item_count + 1 AS first_item,
            COLUMNS('^s7comm\\.param\\.item\\.')
        FROM with_items WINDOW so_far AS (PARTITION BY frame ORDER BY nth)""",
    facts=f"""
        SELECT count(*) FILTER (kind = {_JOB} AND function IN ({_S7_CHANGES})) AS changes, count(error) AS errors
        FROM s7""",
    views={
        "operations": f"""
            SELECT station, plc, function AS "function@s7comm.param.func",
                service AS "service@s7comm.param.userdata.funcgroup",
                count(*) FILTER (kind = {_JOB} OR (kind = {_USER_DATA} AND from_client)) AS requests,
                each(error) AS "errors@s7comm.header.errcls", min(frame) AS frame
            FROM s7 GROUP BY 1, 2, 3, 4 ORDER BY requests DESC, frame""",
        "memory": f"""
            WITH items AS (
                SELECT frame, plc, function, unnest(nums("s7comm.param.item.area")[first_item:last_item]) AS area,
                    unnest(nums("s7comm.param.item.db")[first_item:last_item]) AS block,
                    unnest(nums("s7comm.param.item.address.byte")[first_item:last_item]) AS byte
                FROM s7 WHERE kind = {_JOB}
            )
            SELECT plc, area AS "area@s7comm.param.item.area", nullif(block, 0) AS db, each(byte) AS bytes,
                count(*) FILTER (function = {_READ_VAR}) AS reads,
                count(*) FILTER (function = {_WRITE_VAR}) AS writes, min(frame) AS frame
            FROM items GROUP BY 1, 2, 3 ORDER BY writes DESC, frame""",
    },
)
PROTOCOLS.add("s7comm", SUMMARY, order=220)
