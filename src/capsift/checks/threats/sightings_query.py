"""The query for every address, host name, URL and TLS fingerprint in the packet index.

Each place where such a value occurs has a step, and all those steps have the same columns. A row reads as a sentence:
`client` `verb` `value`, as in "10.0.0.5 looked up shop.test". The values are as they were captured.
"""

from capsift.packets.index.query_steps import with_tables

# Every connection, whether or not it succeeded.
_ATTEMPTS = """
SELECT client, server, server_name, first_frame AS frame, started AS time,
    if(state IN ('unanswered', 'refused'), 'tried to reach', 'connected to') AS verb
FROM connections
"""

# The IP packets that belong to no connection, such as pings.
_LOOSE_PACKETS = "SELECT src, dst, time, frame FROM packets WHERE stream IS NULL AND ip_version NOT NULL"

# The requests of HTTP/1.
_REQUESTS = """
SELECT frame, time, src AS client, dst AS server,
    "http.host"[1] AS host,
    unnest("http.request.uri") AS uri
FROM details JOIN packets USING (frame) WHERE "http.request.method" NOT NULL AND transport = 'tcp'
"""

# A row for each answer of a DNS look-up, or one with NULL if it got none.
_LOOKUP_ANSWERS = """
SELECT client, name, type, time, response_frame,
    coalesce(query_frame, response_frame) AS frame,
    unnest(if(len(answers) > 0, answers, [NULL])) AS answer
FROM dns
"""

# Both ends of each connection, and of each packet outside one. In each row, one end is the `value` and the `server`,
# and the other end is the `client`, whichever of them began.
_ADDRESSES = """
SELECT 'address' AS type, server AS value, verb, client, server, time, frame FROM attempts
UNION ALL SELECT 'address', client, 'was contacted by', server, client, time, frame FROM attempts
UNION ALL SELECT 'address', dst, 'sent packets to', src, dst, time, frame FROM loose_packets
UNION ALL SELECT 'address', src, 'got packets from', dst, src, time, frame FROM loose_packets
"""

# The names in SNI and in Host headers.
_SERVER_NAMES = """
SELECT 'host' AS type, server_name AS value, verb, client, server, time, frame FROM attempts
UNION ALL SELECT 'host', host, 'connected to', client, server, time, frame FROM requests
"""

# The names that were looked up, each with the client's next connection to the address in the answer. Only connections
# without a server name count, since `_SERVER_NAMES` has the others.
# ASOF picks the next one: of connections at 1 s, 5 s and 9 s, a look-up at 2 s gets the one at 5 s.
_LOOKED_UP_NAMES = """
SELECT 'host' AS type,
    lookup.name AS value,
    coalesce(attempt.verb, 'looked up') AS verb,
    lookup.client,
    coalesce(attempt.server, '') AS server,
    lookup.time,
    unnest([lookup.frame, attempt.frame]) AS frame
FROM lookup_answers AS lookup ASOF LEFT JOIN unnamed_attempts AS attempt
    ON attempt.client = lookup.client AND attempt.server = lookup.answer AND attempt.time >= lookup.time
"""

# The aliases and addresses in DNS answers. Both are given as hosts.
_ANSWERED_HOSTS = """
SELECT 'host' AS type, answer AS value, 'was pointed by DNS to' AS verb, client, '' AS server, time,
    response_frame AS frame
FROM lookup_answers WHERE lookup_answers.type != 'TXT'
"""

# The URLs of HTTP/1. A request to a proxy has the whole URL as its target.
_URLS = """
SELECT 'url' AS type,
    if(uri LIKE '/%', 'http://' || coalesce(host, server) || uri, uri) AS value,
    'requested' AS verb, client, server, time, frame
FROM requests
"""

# The fingerprints of TLS handshakes and of certificates.
_FINGERPRINTS = """
SELECT 'fingerprint' AS type,
    unnest([ja3, ja3s, ja4]) AS value,
    'made a TLS handshake with' AS verb, client, server, time, frame
FROM tls
UNION ALL SELECT 'fingerprint', cert_sha256, 'got a certificate with', client, server, time, cert_frame FROM tls
"""

_OCCURRENCES = """
FROM addresses
UNION ALL FROM server_names
UNION ALL FROM looked_up_names
UNION ALL FROM answered_hosts
UNION ALL FROM urls
UNION ALL FROM fingerprints
"""

# One row for all the occurrences that read as the same sentence.
_MERGED_OCCURRENCES = """
SELECT type, value, verb, client, server,
    min(time) AS time,
    earliest(frame) AS frames
FROM occurrences WHERE value NOT NULL AND frame NOT NULL
GROUP BY type, value, verb, client, server
ORDER BY time, value, verb
"""

SIGHTINGS = with_tables(
    attempts=_ATTEMPTS,
    unnamed_attempts="FROM attempts WHERE server_name IS NULL",
    loose_packets=_LOOSE_PACKETS,
    requests=_REQUESTS,
    lookup_answers=_LOOKUP_ANSWERS,
    addresses=_ADDRESSES,
    server_names=_SERVER_NAMES,
    looked_up_names=_LOOKED_UP_NAMES,
    answered_hosts=_ANSWERED_HOSTS,
    urls=_URLS,
    fingerprints=_FINGERPRINTS,
    occurrences=_OCCURRENCES,
    select=_MERGED_OCCURRENCES,
)
