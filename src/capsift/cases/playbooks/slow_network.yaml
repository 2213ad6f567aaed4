name: slow_network
description: Say whether the network, the server or the receiver is to blame for slowness.
triggers: [slow_server, packet_loss, zero_window, high_latency, mtu, slow_dns, no_response, deadline_exceeded,
           round_trips, delayed_ack, window_limited, sender_stall, slow_client]
steps:
  - id: causes
    description: Look for loss, stalls, slow servers, failing connections and wasted requests
    tool: diagnose
    keep: [slow_server, slow_request, packet_loss, zero_window, high_latency, mtu, slow_dns, dns_failure,
           connection_refused, connection_unanswered, connection_reset, unreachable, tls_failure, capture_gaps,
           no_response, deadline_exceeded, protocol_error, round_trips, delayed_ack, window_limited, sender_stall,
           slow_client, capture_quality, idle_timeout, search_domains,
           rate_limit, retries, duplicates, n_plus_one, redirect_loop]
  - id: connections
    description: List the connections with TCP trouble
    when: [packet_loss, zero_window, mtu, connection_reset]
    tool: analyze_protocol
    arguments: {protocol: tcp, view: troubled}
  - id: resolvers
    description: Compare the resolvers
    when: [slow_dns, dns_failure]
    needs: dns
    tool: analyze_protocol
    arguments: {protocol: dns, view: servers}
  - id: slowest
    description: List the slowest HTTP requests
    tool: query_sql
    arguments:
      sql: >-
        SELECT index, method, url, status, round(duration_ms)::BIGINT AS ms, response_bytes FROM requests
        WHERE duration_ms NOT NULL ORDER BY ms DESC, index LIMIT 10
  - id: load
    description: See who used the link most
    needs: packets
    tool: get_session_stats
    arguments: {by: conversation, limit: 10}
