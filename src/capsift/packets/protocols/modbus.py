"""Modbus/TCP: the functions and exceptions of each unit, and every write with its values."""

from .framework.protocol import PROTOCOLS, Protocol

# The functions that write coils, registers or file records.
_WRITE_FUNCTIONS = "5, 6, 15, 16, 21, 22, 23"
# The functions whose request has one `reference_num`. Function 23 has its address in `write_reference_num`.
_ADDRESSED_FUNCTIONS = "1, 2, 3, 4, 5, 6, 15, 16, 22, 24"
_READ_AND_WRITE = 23
# An exception is a unit, a function and a code.
_EXCEPTION_BYTES = 3

SUMMARY = Protocol(
    layers=("modbus",),
    extra_fields=("mbtcp.len", "modbus.write_reference_num"),
    # A row for each message. A packet may hold several, and one field lists the values of them all. So a message takes
    # the next address or exception only if it is of a kind that has one: a count of that kind over `so_far`, the
    # packet's messages up to this one, is its place in the list. With the functions [3, 17, 6] and the addresses
    # [10, 20], 3 gets 10 and 6 gets 20. If the addresses do not match the addressed messages in number, none gets one.
    # Written values cannot be told apart, so only a message that is alone in its packet has them.
    setup=f"""
        CREATE TABLE modbus AS
        WITH messages AS (
            SELECT *, nums("mbtcp.unit_id")[nth] AS unit, nums("modbus.func_code")[nth] AS function,
                len("modbus.func_code") = 1 AS is_alone,
                from_client AND function IN ({_ADDRESSED_FUNCTIONS}) AS is_addressed,
                NOT from_client AND nums("mbtcp.len")[nth] = {_EXCEPTION_BYTES} AS is_exception
            FROM (SELECT *, generate_subscripts("modbus.func_code", 1) AS nth FROM packet_details)
        )
        SELECT frame, nth, from_client, if(from_client, src, dst) AS master, if(from_client, dst, src) AS device,
            unit, function,
            CASE WHEN function = {_READ_AND_WRITE}
                    THEN nums("modbus.write_reference_num")[count(*) FILTER (function = {_READ_AND_WRITE}) OVER so_far]
                WHEN is_alone THEN num("modbus.reference_num")
                WHEN is_addressed AND count(*) FILTER (is_addressed) OVER packet = len("modbus.reference_num")
                    THEN nums("modbus.reference_num")[count(*) FILTER (is_addressed) OVER so_far] END AS address,
            CASE WHEN is_alone THEN num("modbus.exception_code")
                WHEN is_exception THEN nums("modbus.exception_code")[count(*) FILTER (is_exception) OVER so_far]
                END AS exception,
            -- The registers' values, or else the raw data read as one number: 00:ff is 255.
            CASE WHEN is_alone THEN coalesce(nums("modbus.regval_uint16"),
                [TRY_CAST('0x' || replace("modbus.data"[1], ':', '') AS BIGINT)]) END AS written
        FROM messages WINDOW packet AS (PARTITION BY frame), so_far AS (PARTITION BY frame ORDER BY nth)""",
    facts=f"""
        SELECT count(*) FILTER (from_client) AS requests,
            count(*) FILTER (from_client AND function IN ({_WRITE_FUNCTIONS})) AS writes, count(exception) AS exceptions
        FROM modbus""",
    views={
        "functions": """
            SELECT master, device, unit, function AS "function@modbus.func_code",
                count(*) FILTER (from_client) AS requests, each(if(from_client, address, NULL)) AS addresses,
                each(exception) AS "exceptions@modbus.exception_code", min(frame) AS frame
            FROM modbus GROUP BY 1, 2, 3, 4 ORDER BY requests DESC, frame, min(nth)""",
        "writes": f"""
            SELECT master, device, unit, function AS "function@modbus.func_code", address, written AS values, frame
            FROM modbus WHERE from_client AND function IN ({_WRITE_FUNCTIONS}) ORDER BY frame, nth""",
    },
)
PROTOCOLS.add("modbus", SUMMARY, order=210)
