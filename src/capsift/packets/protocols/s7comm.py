"""Siemens S7: each station's operations on a PLC, and the memory that was read and written."""

from .framework.protocol import PROTOCOLS, Protocol

# Message kinds.
_JOB = 1
_USER_DATA = 7
# Functions.
_READ_VAR = 4
_WRITE_VAR = 5
# The functions that change a PLC: Write Var, the three steps of a download, PI services such as start, and stop.
_S7_CHANGES = "5, 26, 27, 28, 40, 41"

SUMMARY = Protocol(
    layers=("s7comm",),
    setup="""
        CREATE TABLE s7 AS
        SELECT frame, from_client, if(from_client, src, dst) AS station, if(from_client, dst, src) AS plc,
            num("s7comm.header.rosctr") AS kind, num("s7comm.param.func") AS function,
            num("s7comm.param.userdata.funcgroup") AS service, nullif(num("s7comm.header.errcls"), 0) AS error,
            COLUMNS('^s7comm\\.param\\.item')
        FROM packet_details WHERE kind NOT NULL""",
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
            SELECT plc, area AS "area@s7comm.param.item.area", nullif(block, 0) AS db, each(byte) AS bytes,
                count(*) FILTER (function = {_READ_VAR}) AS reads,
                count(*) FILTER (function = {_WRITE_VAR}) AS writes, min(frame) AS frame
            FROM (
                SELECT frame, plc, function, unnest(nums("s7comm.param.item.area")) AS area,
                    unnest(nums("s7comm.param.item.db")) AS block,
                    unnest(nums("s7comm.param.item.address.byte")) AS byte
                FROM s7 WHERE kind = {_JOB}
            ) GROUP BY 1, 2, 3 ORDER BY writes DESC, frame""",
    },
)
PROTOCOLS.add("s7comm", SUMMARY, order=220)
