"""MQTT: the topics with their publishers, the clients with their subscriptions, and the kinds of message."""

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("mqtt",),
    # One field lists the topics of all messages in a packet. A PUBLISH has one, so any spare ones belong to the
    # SUBSCRIBE or UNSUBSCRIBE. The kinds are PUBLISH 3, SUBSCRIBE 8 and UNSUBSCRIBE 10. `naming` lists those of a
    # packet, `plural` is the position of the one with the spare topics, and `owners` has the kind behind each topic.
    setup="""
        CREATE TABLE mqtt AS
        WITH messages AS (
            SELECT frame, stream, src, dst, from_client, COLUMNS('^mqtt\\.'), nums("mqtt.msgtype") AS kinds,
                list_filter(kinds, lambda kind: kind IN (3, 8, 10)) AS naming
            FROM packet_details WHERE kinds NOT NULL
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
PROTOCOLS.add("mqtt", SUMMARY, order=190)
