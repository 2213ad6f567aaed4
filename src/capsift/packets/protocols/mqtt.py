"""MQTT: the topics with their publishers, the clients with their subscriptions, and the kinds of message.

A packet may hold several messages, and one field lists the topics of them all. A PUBLISH has exactly one topic, so any
extra topics belong to a SUBSCRIBE or UNSUBSCRIBE. With the messages [PUBLISH, SUBSCRIBE] and the topics [a, b, c], a is
published to, and b and c are subscribed to.

A field such as "mqtt.topic" is a list of the packet's values. `nums` casts them to numbers, and `num` casts the first.
`each` gathers a group's distinct values, and `each_of` those in its lists. A column `label@field` is shown as `label`,
with Wireshark's names for that field's numbers.
"""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# Message types.
_PUBLISH = 3
_SUBSCRIBE = 8
_UNSUBSCRIBE = 10

# Each packet, with the types of all its messages, and of those that have topics.
_WITH_KINDS = rf"""
SELECT frame, stream, src, dst, from_client, COLUMNS('^mqtt\.'),
    nums("mqtt.msgtype") AS kinds,
    list_filter(kinds, lambda kind: kind IN ({_PUBLISH}, {_SUBSCRIBE}, {_UNSUBSCRIBE})) AS topic_kinds
FROM packet_details WHERE kinds NOT NULL
"""

# Each packet, with how many extra topics it has, and the place in `topic_kinds` of the message that owns them. That
# is taken to be the first SUBSCRIBE or UNSUBSCRIBE, or else the last message.
_WITH_EXTRAS = f"""
SELECT *,
    greatest(len("mqtt.topic") - len(topic_kinds), 0) AS extra_topics,
    list_position(topic_kinds, {_SUBSCRIBE}) AS first_subscribe,
    list_position(topic_kinds, {_UNSUBSCRIBE}) AS first_unsubscribe,
    coalesce(least(first_subscribe, first_unsubscribe), len(topic_kinds)) AS owner_at
FROM with_kinds
"""

# Each packet, with a message type for each topic. The owner's type is repeated for the extra ones:
# [SUBSCRIBE, PUBLISH] with one extra topic gives [SUBSCRIBE, SUBSCRIBE, PUBLISH].
_LINED_UP = """
SELECT *,
    repeat([topic_kinds[owner_at]], extra_topics) AS extra_kinds,
    topic_kinds[:owner_at] || extra_kinds || topic_kinds[owner_at + 1:] AS kind_of_topic
FROM with_extras
"""

# Each packet, with its topics by what was done with them.
_WITH_TOPICS = f"""
SELECT *,
    list_filter("mqtt.topic", lambda topic, nth: kind_of_topic[nth] = {_PUBLISH}) AS published_to,
    list_filter("mqtt.topic", lambda topic, nth: kind_of_topic[nth] = {_SUBSCRIBE}) AS subscribed_to
FROM lined_up
"""

_PACKETS = with_tables(with_kinds=_WITH_KINDS, with_extras=_WITH_EXTRAS, lined_up=_LINED_UP, select=_WITH_TOPICS)

# Each PUBLISH message. Several `unnest`s in one SELECT go through their lists side by side.
_PUBLICATIONS = f"""
SELECT frame, src, from_client,
    unnest(published_to) AS topic,
    unnest(nums("mqtt.qos")) AS qos,
    unnest("mqtt.retain")::BOOLEAN AS retained
FROM mqtt WHERE list_contains(kinds, {_PUBLISH})
"""

_TOPIC_TOTALS = """
SELECT topic,
    count(*) FILTER (from_client) AS published,
    count(*) FILTER (NOT from_client) AS delivered,
    each(if(from_client, src, NULL)) AS publishers,
    each(qos) AS qos,
    bool_or(retained) AS retained,
    min(frame) AS frame
FROM publications GROUP BY topic ORDER BY count(*) DESC, frame
"""

_TOPICS = with_tables(publications=_PUBLICATIONS, select=_TOPIC_TOTALS)

# The client of each connection.
_CLIENTS = """
SELECT arg_min(if(from_client, src, dst), frame) AS client,
    min("mqtt.clientid"[1]) AS client_id,
    min("mqtt.username"[1]) AS user,
    min(num("mqtt.ver")) AS "version@mqtt.ver",
    min(num("mqtt.conack.val")) AS "result@mqtt.conack.val",
    min(num("mqtt.connack.reason_code")) AS "v5_result@mqtt.connack.reason_code",
    each_of(subscribed_to) AS subscriptions,
    each_of(nums("mqtt.property_id")) AS "properties@mqtt.property_id",
    stream,
    min(frame) AS frame
FROM mqtt GROUP BY stream ORDER BY frame
"""

_MESSAGE_TYPES = """
WITH messages AS (SELECT unnest(kinds) AS kind FROM mqtt)
SELECT kind AS "type@mqtt.msgtype", count(*) AS count FROM messages GROUP BY kind ORDER BY kind
"""

SUMMARY = Protocol(
    layers=("mqtt",),
    setup=f"CREATE TABLE mqtt AS {_PACKETS}",
    views={"topics": _TOPICS, "clients": _CLIENTS, "messages": _MESSAGE_TYPES},
)
PROTOCOLS.add("mqtt", SUMMARY, order=190)
