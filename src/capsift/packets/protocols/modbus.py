"""Modbus/TCP: the functions and exceptions of each unit, and every write with its values.

A packet may hold several messages. tshark gives each field as one list for the whole packet, with no entry for a
message that lacks the field. So a message finds its value by counting the messages of its kind. With the functions
[3, 17, 6] and the addresses [10, 20], 6 is the second function that has an address, and gets 20.
"""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# The functions that write coils, registers or file records.
_WRITE_FUNCTIONS = "5, 6, 15, 16, 21, 22, 23"
# The functions whose request has one `reference_num`. Function 23 has its address in `write_reference_num`.
_ADDRESSED_FUNCTIONS = "1, 2, 3, 4, 5, 6, 15, 16, 22, 24"
_WRITE_COILS = 15
_MASK_WRITE = 22
_READ_AND_WRITE = 23
# The `mbtcp.len` of an exception reply, which has one byte each for the unit, the function and the exception's code.
_EXCEPTION_BYTES = 3

# A row for each message, which is the `nth` of its packet, from 1.
_NUMBERED = 'SELECT *, generate_subscripts("modbus.func_code", 1) AS nth FROM packet_details'

# Each message, with what tells which fields it has.
_CLASSIFIED = f"""
SELECT *,
    nums("modbus.func_code")[nth] AS function,
    len("modbus.func_code") = 1 AS is_alone,
    function = {_READ_AND_WRITE} AS is_read_write,
    from_client AND function IN ({_ADDRESSED_FUNCTIONS}) AS is_addressed,
    NOT from_client AND nums("mbtcp.len")[nth] = {_EXCEPTION_BYTES} AS is_exception
FROM numbered
"""

# Each message, with its place among the packet's messages of its kind.
_COUNTED = """
SELECT *,
    count(*) FILTER (is_read_write) OVER so_far AS nth_read_write,
    count(*) FILTER (is_addressed) OVER so_far AS nth_addressed,
    count(*) FILTER (is_exception) OVER so_far AS nth_exception,
    count(*) FILTER (is_addressed) OVER (PARTITION BY frame) AS addressed_in_packet,
    -- If the addresses do not match the addressed messages in number, none gets one.
    is_addressed AND addressed_in_packet = len("modbus.reference_num") AS has_known_address
FROM classified WINDOW so_far AS (PARTITION BY frame ORDER BY nth)
"""

# A 0 or a 1 for each coil of function 15. Later versions of Wireshark list the bits. 4.0 gives only the raw data, in
# which each byte holds eight coils from its lowest bit up: ten coils in cd01 are [1, 0, 1, 1, 0, 0, 1, 1, 1, 0].
_LISTED_COILS = 'TRY_CAST("modbus.bitval" AS BOOLEAN[])::BIGINT[]'
_UNPACKED_COILS = '[(raw_bytes[coil // 8 + 1] >> (coil % 8)) & 1 FOR coil IN range(num("modbus.bit_cnt"))]'

# Each message, with its own values. `nums` reads a field as a list of numbers, and `num` gives the first of them.
_WITH_VALUES = f"""
SELECT frame, nth, from_client, function,
    if(from_client, src, dst) AS master,
    if(from_client, dst, src) AS device,
    nums("mbtcp.unit_id")[nth] AS unit,
    CASE WHEN is_read_write THEN nums("modbus.write_reference_num")[nth_read_write]
        WHEN is_alone THEN num("modbus.reference_num")
        WHEN has_known_address THEN nums("modbus.reference_num")[nth_addressed] END AS address,
    CASE WHEN is_alone THEN num("modbus.exception_code")
        WHEN is_exception THEN nums("modbus.exception_code")[nth_exception] END AS exception,
    replace("modbus.data"[1], ':', '') AS raw_hex,
    -- The raw data as one number, as 16-bit registers and as bytes: 00010002 is 65538, [1, 2] or [0, 1, 0, 2].
    TRY_CAST('0x' || raw_hex AS BIGINT) AS raw_value,
    nums(['0x' || word FOR word IN regexp_extract_all(raw_hex, '....')]) AS raw_registers,
    nums(['0x' || byte FOR byte IN regexp_extract_all(raw_hex, '..')]) AS raw_bytes,
    CASE WHEN NOT is_alone THEN NULL  -- the values that several messages write cannot be told apart
        WHEN from_client AND function = {_WRITE_COILS} THEN coalesce({_LISTED_COILS}, {_UNPACKED_COILS})
        WHEN function = {_MASK_WRITE} THEN [num("modbus.and_mask"), num("modbus.or_mask")]
        WHEN is_read_write THEN coalesce(nums("modbus.regval_uint16"), raw_registers)
        ELSE coalesce(nums("modbus.regval_uint16"), [raw_value]) END AS written
FROM counted
"""

_MESSAGES = with_tables(numbered=_NUMBERED, classified=_CLASSIFIED, counted=_COUNTED, select=_WITH_VALUES)

_TOTALS = f"""
SELECT count(*) FILTER (from_client) AS requests,
    count(*) FILTER (from_client AND function IN ({_WRITE_FUNCTIONS})) AS writes,
    count(exception) AS exceptions
FROM modbus
"""

# Each function that a master used on a device's unit.
_FUNCTIONS = """
SELECT master, device, unit, function AS "function@modbus.func_code",
    count(*) FILTER (from_client) AS requests,
    each(if(from_client, address, NULL)) AS addresses,
    each(exception) AS "exceptions@modbus.exception_code",
    min(frame) AS frame
FROM modbus GROUP BY master, device, unit, function ORDER BY requests DESC, frame, min(nth)
"""

_WRITES = f"""
SELECT master, device, unit, function AS "function@modbus.func_code", address, written AS values, frame
FROM modbus WHERE from_client AND function IN ({_WRITE_FUNCTIONS}) ORDER BY frame, nth
"""

SUMMARY = Protocol(
    layers=("modbus",),
    extra_fields=("mbtcp.len", "modbus.write_reference_num", "modbus.bitval", "modbus.and_mask", "modbus.or_mask"),
    # The answers to polls are left out, since each may have 2,000 values of `modbus.bitval`.
    extra_fields_filter=f"modbus.func_code in {{{_WRITE_FUNCTIONS}}} or modbus.exception_code",
    setup=f"CREATE TABLE modbus AS {_MESSAGES}",
    facts=_TOTALS,
    views={"functions": _FUNCTIONS, "writes": _WRITES},
)
PROTOCOLS.add("modbus", SUMMARY, order=210)
