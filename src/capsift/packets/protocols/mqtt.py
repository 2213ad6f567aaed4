"""MQTT: the topics with their publishers, the clients with their subscriptions, and the kinds of message."""

from .framework.protocol import PROTOCOLS, Protocol

# Message types.
_PUBLISH = 3
_SUBSCRIBE = 8
_UNSUBSCRIBE = 10

SUMMARY = Protocol(
    layers=("mqtt",),
    # A packet may hold several messages, and one field lists the topics of them all. A PUBLISH has exactly one topic,
    # so any extra topics belong to a SUBSCRIBE or UNSUBSCRIBE. With the messages [PUBLISH, SUBSCRIBE] and the topics
    # [a, b, c], a is published to, and b and c are subscribed to.
    setup=f"""
        CREATE TABLE mqtt AS
        WITH messages AS (
            SELECT frame, stream, src, dst, from_client, COLUMNS('^mqtt\\.'), nums("mqtt.msgtype") AS kinds,
                list_filter(kinds, lambda kind: kind IN ({_PUBLISH}, {_SUBSCRIBE}, {_UNSUBSCRIBE})) AS with_topics
            FROM packet_details WHERE kinds NOT NULL
        ), counted AS (
            -- How many topics there are beyond one for each message, and the place of the message that gets them.
            SELECT *, greatest(len("mqtt.topic") - len(with_topics), 0) AS extra_topics,
                least(list_position(with_topics, {_SUBSCRIBE}), list_position(with_topics, {_UNSUBSCRIBE}))
                    AS first_subscription,
                coalesce(first_subscription, len(with_topics)) AS extras_at
            FROM messages
        ), matched AS (
            -- That message's kind is repeated for each extra topic, so that the list lines up with the topics.
            SELECT *, with_topics[:extras_at] || repeat([with_topics[extras_at]], extra_topics)
                || with_topics[extras_at + 1:] AS kind_of_topic
            FROM counted
        )
        SELECT *, list_filter("mqtt.topic", lambda topic, nth: kind_of_topic[nth] = {_PUBLISH}) AS published_to,
            list_filter("mqtt.topic", lambda topic, nth: kind_of_topic[nth] = {_SUBSCRIBE}) AS subscribed_to
        FROM matched""",
    views={
        "topics": f"""
            SELECT topic, count(*) FILTER (from_client) AS published, count(*) FILTER (NOT from_client) AS delivered,
                each(if(from_client, src, NULL)) AS publishers, each(qos) AS qos,
                bool_or(retained) AS retained, min(frame) AS frame
            FROM (
                SELECT frame, src, from_client, unnest(published_to) AS topic, unnest(nums("mqtt.qos")) AS qos,
                    unnest("mqtt.retain")::BOOLEAN AS retained
                FROM mqtt WHERE list_contains(kinds, {_PUBLISH})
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
