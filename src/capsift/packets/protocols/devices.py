"""Sensors and industrial control: who talks to which device, and above all who writes."""

from .protocol import Protocol

_MQTT = Protocol(
    ("mqtt",),
    # One field lists the topics of all messages in a packet. A PUBLISH has one, so any spare ones belong to the
    # SUBSCRIBE or UNSUBSCRIBE.
    setup="""
        CREATE TABLE mqtt AS
        WITH messages AS (
            SELECT frame, stream, src, dst, from_client, COLUMNS('^mqtt\\.'), nums("mqtt.msgtype") AS kinds,
                list_filter(kinds, lambda kind: kind IN (3, 8, 10)) AS naming
            FROM seen WHERE kinds NOT NULL
        ), placed AS (
            SELECT *, coalesce(least(list_position(naming, 8), list_position(naming, 10)), len(naming)) AS plural,
                greatest(len("mqtt.topic") - len(naming), 0) AS spare
            FROM messages
        ), owned AS (
            SELECT *, naming[:plural] || repeat([naming[plural]], spare) || naming[plural + 1:] AS owners FROM placed
        )
        SELECT *, list_filter("mqtt.topic", lambda topic, nth: owners[nth] = 3) AS published_to,
            list_filter("mqtt.topic", lambda topic, nth: owners[nth] = 8) AS subscribed_to
        FROM owned""",
    views={
        "topics": """
            SELECT topic, count(*) FILTER (from_client) AS published, count(*) FILTER (NOT from_client) AS delivered,
                each(if(from_client, src, NULL)) AS publishers, each(qos) AS qos,
                bool_or(retained) AS retained, min(frame) AS frame
            FROM (
                SELECT frame, src, from_client, unnest(published_to) AS topic, unnest(nums("mqtt.qos")) AS qos,
                    unnest("mqtt.retain")::BOOLEAN AS retained
                FROM mqtt WHERE list_contains(kinds, 3)
            ) GROUP BY topic ORDER BY count(*) DESC, frame""",
        "clients": """
            SELECT arg_min(if(from_client, src, dst), frame) AS client, min("mqtt.clientid"[1]) AS client_id,
                min("mqtt.username"[1]) AS user, min(num("mqtt.ver")) AS "version@mqtt.ver",
                min(num("mqtt.conack.val")) AS "result@mqtt.conack.val",
                min(num("mqtt.connack.reason_code")) AS "v5_result@mqtt.connack.reason_code",
                each_of(subscribed_to) AS subscriptions,
                each_of(nums("mqtt.property_id")) AS "properties@mqtt.property_id", stream, min(frame) AS frame
            FROM mqtt GROUP BY stream ORDER BY frame""",
        "messages": """
            SELECT kind AS "type@mqtt.msgtype", count(*) AS count FROM (SELECT unnest(kinds) AS kind FROM mqtt)
            GROUP BY kind ORDER BY kind""",
    },
)

_COAP = Protocol(
    ("coap",),
    setup="""
        CREATE TABLE coap AS SELECT frame, time, src, dst, transport, stream, num("coap.code") AS code,
            coalesce("coap.token"[1], '') AS token, coalesce("coap.opt.uri_path_recon"[1], '/') AS path
        FROM seen WHERE code > 0""",
    views={
        "resources": """
            WITH requests AS (FROM coap WHERE code < 32), replies AS (
                SELECT q.frame, arg_min(r.code, r.frame) AS reply, min(r.time - q.time) AS seconds
                FROM (FROM coap WHERE code >= 64) r ASOF JOIN requests q
                ON q.transport = r.transport AND q.stream = r.stream AND q.token = r.token AND q.frame < r.frame
                GROUP BY 1
            )
            SELECT dst AS server, code AS "method@coap.code", path, count(*) AS requests,
                each(reply) AS "replies@coap.code", count(*) FILTER (reply >= 128) AS errors,
                count(*) - count(reply) AS unanswered, p50(seconds) AS p50_ms, min(frame) AS frame
            FROM requests LEFT JOIN replies USING (frame) GROUP BY 1, 2, 3 ORDER BY 4 DESC, frame""",
    },
)

_MODBUS_WRITES = "5, 6, 15, 16, 21, 22, 23"
_MODBUS = Protocol(
    ("modbus",),
    setup="""
        CREATE TABLE modbus AS
        SELECT frame, from_client, if(from_client, src, dst) AS master, if(from_client, dst, src) AS device,
            unnest(nums("mbtcp.unit_id")) AS unit, unnest(nums("modbus.func_code")) AS function,
            unnest(nums("modbus.reference_num")[:len("modbus.func_code")]) AS address,
            num("modbus.exception_code") AS exception,
            CASE WHEN len("modbus.func_code") = 1 THEN coalesce(nums("modbus.regval_uint16"),
                [TRY_CAST('0x' || replace("modbus.data"[1], ':', '') AS BIGINT)]) END AS written
        FROM seen WHERE "modbus.func_code" NOT NULL""",
    facts=f"""
        SELECT count(*) FILTER (from_client) AS requests,
            count(*) FILTER (from_client AND function IN ({_MODBUS_WRITES})) AS writes, count(exception) AS exceptions
        FROM modbus""",
    views={
        "functions": """
            SELECT master, device, unit, function AS "function@modbus.func_code",
                count(*) FILTER (from_client) AS requests, each(if(from_client, address, NULL)) AS addresses,
                each(exception) AS "exceptions@modbus.exception_code", min(frame) AS frame
            FROM modbus GROUP BY 1, 2, 3, 4 ORDER BY requests DESC, frame""",
        "writes": f"""
            SELECT master, device, unit, function AS "function@modbus.func_code", address, written AS values, frame
            FROM modbus WHERE from_client AND function IN ({_MODBUS_WRITES}) ORDER BY frame""",
    },
)

# Write Var, the steps of a download, PI services such as start, and stop.
_S7_CHANGES = "5, 26, 27, 28, 40, 41"
_S7COMM = Protocol(
    ("s7comm",),
    setup="""
        CREATE TABLE s7 AS
        SELECT frame, from_client, if(from_client, src, dst) AS station, if(from_client, dst, src) AS plc,
            num("s7comm.header.rosctr") AS kind, num("s7comm.param.func") AS function,
            num("s7comm.param.userdata.funcgroup") AS service, nullif(num("s7comm.header.errcls"), 0) AS error,
            COLUMNS('^s7comm\\.param\\.item')
        FROM seen WHERE kind NOT NULL""",
    facts=f"""
        SELECT count(*) FILTER (kind = 1 AND function IN ({_S7_CHANGES})) AS changes, count(error) AS errors FROM s7""",
    views={
        "operations": """
            SELECT station, plc, function AS "function@s7comm.param.func",
                service AS "service@s7comm.param.userdata.funcgroup",
                count(*) FILTER (kind = 1 OR (kind = 7 AND from_client)) AS requests,
                each(error) AS "errors@s7comm.header.errcls", min(frame) AS frame
            FROM s7 GROUP BY 1, 2, 3, 4 ORDER BY requests DESC, frame""",
        "memory": """
            SELECT plc, area AS "area@s7comm.param.item.area", nullif(block, 0) AS db, each(byte) AS bytes,
                count(*) FILTER (function = 4) AS reads, count(*) FILTER (function = 5) AS writes, min(frame) AS frame
            FROM (
                SELECT frame, plc, function, unnest(nums("s7comm.param.item.area")) AS area,
                    unnest(nums("s7comm.param.item.db")) AS block,
                    unnest(nums("s7comm.param.item.address.byte")) AS byte
                FROM s7 WHERE kind = 1
            ) GROUP BY 1, 2, 3 ORDER BY writes DESC, frame""",
    },
)

_DNP3 = Protocol(
    ("dnp3",),
    setup="""
        CREATE TABLE dnp3 AS
        SELECT frame, src, dst, num("dnp3.src") AS from_station, num("dnp3.dst") AS to_station,
            unnest(nums("dnp3.al.func")) AS function, nums("dnp3.al.obj") AS objects, nums("dnp3.al.index") AS points,
            nums("dnp3.ctl.op") AS operations
        FROM seen WHERE "dnp3.al.func" NOT NULL""",
    views={
        "functions": """
            SELECT src, from_station, dst, to_station, function AS "function@dnp3.al.func", count(*) AS count,
                each_of(objects) AS "objects@dnp3.al.obj", min(frame) AS frame
            FROM dnp3 GROUP BY 1, 2, 3, 4, 5 ORDER BY count DESC, frame""",
        # Write, select, operate, restart, and starting or stopping an application.
        "controls": """
            SELECT src, to_station, function AS "function@dnp3.al.func", points, operations AS "operations@dnp3.ctl.op",
                frame
            FROM dnp3 WHERE function BETWEEN 2 AND 6 OR function BETWEEN 13 AND 18 ORDER BY frame""",
    },
)

PROTOCOLS = {"mqtt": _MQTT, "coap": _COAP, "modbus": _MODBUS, "s7comm": _S7COMM, "dnp3": _DNP3}
