name: login_failure
description: Say why a login or a session broke, and which token or cookie is at fault.
triggers: [expired_jwt, stale_token, state_mismatch, pkce_mismatch, cookie_not_sent, redirect_loop, login_rejected,
           session_replaced, unescaped_value]
steps:
  - id: causes
    description: Look for old tokens, OAuth mismatches, withheld cookies and rejected requests
    tool: diagnose
    keep: [expired_jwt, stale_token, state_mismatch, pkce_mismatch, cookie_not_sent, cors_preflight, redirect_loop,
           login_rejected, form_rejected, session_replaced, unescaped_value, cors_blocked,
           failure_cascade, failed_requests, rate_limit, stripped_capture, tls_failure, bad_certificate]
  - id: inputs
    description: Trace where the failing request's inputs came from
    for_each: [expired_jwt, stale_token, state_mismatch, pkce_mismatch, cookie_not_sent, failed_requests, login_rejected]
    tool: trace_request
    arguments: {index: $index}
  - id: tokens
    description: List the tokens with their origin and expiry
    when: [expired_jwt, stale_token, failed_requests]
    tool: token_map
  - id: cookies
    description: Follow each cookie's life
    when: [cookie_not_sent, redirect_loop, failed_requests, login_rejected]
    tool: cookie_map
  - id: logins
    description: List logins, and whether they succeeded
    tool: extract_credentials
