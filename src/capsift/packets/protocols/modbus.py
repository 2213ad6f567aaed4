"""Modbus/TCP: the functions and exceptions of each unit, and every write with its values."""

from .framework.protocol import PROTOCOLS, Protocol

# The functions that write coils, registers or file records.
_WRITE_FUNCTIONS = "5, 6, 15, 16, 21, 22, 23"

SUMMARY = Protocol(
    layers=("modbus",),
    # A row for each message. A packet may hold several, and then their written values cannot be told apart.
    setup="""
        CREATE TABLE modbus AS
        SELECT frame, from_client, if(from_client, src, dst) AS master, if(from_client, dst, src) AS device,
            unnest(nums("mbtcp.unit_id")) AS unit, unnest(nums("modbus.func_code")) AS function,
            unnest(nums("modbus.reference_num")[:len("modbus.func_code")]) AS address,
            num("modbus.exception_code") AS exception,
            -- The registers' values, or else the raw data read as one number: 00:ff is 255.
            CASE WHEN len("modbus.func_code") = 1 THEN coalesce(nums("modbus.regval_uint16"),
                [TRY_CAST('0x' || replace("modbus.data"[1], ':', '') AS BIGINT)]) END AS written
        FROM packet_details WHERE "modbus.func_code" NOT NULL""",
    facts=f"""
        SELECT count(*) FILTER (from_client) AS requests,
            count(*) FILTER (from_client AND function IN ({_WRITE_FUNCTIONS})) AS writes, count(exception) AS exceptions
        FROM modbus""",
    views={
        "functions": """
            SELECT master, device, unit, function AS "function@modbus.func_code",
                count(*) FILTER (from_client) AS requests, each(if(from_client, address, NULL)) AS addresses,
                each(exception) AS "exceptions@modbus.exception_code", min(frame) AS frame
            FROM modbus GROUP BY 1, 2, 3, 4 ORDER BY requests DESC, frame""",
        "writes": f"""
            SELECT master, device, unit, function AS "function@modbus.func_code", address, written AS values, frame
            FROM modbus WHERE from_client AND function IN ({_WRITE_FUNCTIONS}) ORDER BY frame""",
    },
)
PROTOCOLS.add("modbus", SUMMARY, order=210)
