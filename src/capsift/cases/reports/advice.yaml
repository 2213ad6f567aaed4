# What each kind of finding means, for a reader who is no specialist: the cause, the impact and the next step.
# `exposure` marks a weakness that has broken nothing yet. A fault or an attack opens a report before it does.

# Delays
slow_server:
  cause: A server was slow to answer.
  impact: Whoever called it had to wait.
  next_step: >-
    Ask the server's owner to look in its logs or a profiler for what this request does. If it calls other services,
    capture those calls too.
slow_request:
  cause: A request was slow.
  impact: Whoever made it had to wait.
  next_step: >-
    Check the size of this request and its answer, and what else the client was doing. A packet capture shows whether
    the network is to blame.
no_response:
  cause: A server accepted a request and never answered it.
  impact: The caller waited and got no answer.
  next_step: >-
    Ask the server's owner to find this request in its logs, and what it was stuck on. A longer time-out would only hide
    that.
deadline_exceeded:
  cause: A service did not answer within the time that its caller allows.
  impact: The call failed, although the service may have done the work.
  next_step: Ask the service's owner why this method is slow, and check that the deadline suits it.
n_plus_one:
  cause: A program asks for items one at a time, where one request would do.
  impact: The wait grows with the number of items.
  next_step: Have its developers fetch the items together, with a join or a batch request.
round_trips:
  cause: A program makes many small exchanges in a row, and each must cross the network.
  impact: It is slow at a distance, however fast the server is.
  next_step: Have its developers batch the exchanges, or move the two machines closer together.
high_latency:
  cause: The network path is long or congested.
  impact: Every exchange with this server is delayed.
  next_step: Ask the network team to check the route and any VPN, or serve these users from nearer by.
packet_loss:
  cause: The network is losing packets.
  impact: Traffic on this path is delayed, or does not arrive.
  next_step: Ask the network team to check the links between these hosts for errors and congestion.
zero_window:
  cause: The receiving program did not read its data fast enough.
  impact: The sender had to stop and wait.
  next_step: Check the load on the receiving machine, and what its program does between reads.
window_limited:
  cause: The receiver's buffer is too small for the distance.
  impact: Transfers use only a part of the link's speed.
  next_step: Raise the receive buffer on the receiving machine, or let its system tune the buffer.
sender_stall:
  cause: The sender stopped in the middle of its answer.
  impact: The receiver had to wait for the rest.
  next_step: Ask the sender's owner what it waits for while it writes this answer, such as a disk or another service.
slow_client:
  cause: The client stopped in the middle of its request.
  impact: The server could not answer until the rest had come.
  next_step: Look at what the client's program does while it sends this request.
delayed_ack:
  cause: The sender and the receiver keep waiting for each other, for a moment each time.
  impact: The short waits add up.
  next_step: Have the sending program write each message in one piece, or set TCP_NODELAY on its socket.
mtu:
  cause: Large packets do not fit through a part of the network.
  impact: Small exchanges work, while larger ones hang or slow down.
  next_step: Ask the network team to check the MTU of tunnels on this path, and to let ICMP through or clamp the MSS.
slow_dns:
  cause: Looking up names is slow.
  impact: New connections wait before they can begin.
  next_step: Check the load on the client's DNS resolver, and on those that it asks.
search_domains:
  cause: The client tries several wrong names before the right one.
  impact: New connections wait before they can begin.
  next_step: End the name with a dot in the client's settings, or lower ndots.
retries:
  cause: A client repeated a request that kept failing.
  impact: The user waited, and the server got more load.
  next_step: Fix the failure, and have the client wait longer between tries.
duplicates:
  cause: A client sent the same request several times at once.
  impact: The server did the work more than once.
  next_step: Have its developers send the request once and share the result.
rate_limit:
  cause: A server turned requests away because they came too fast.
  impact: Those requests failed or were delayed.
  next_step: Have the client slow down and keep to Retry-After, or ask for a higher limit.
changed_by_proxy:
  cause: A mock, a rewrite or throttling was in force in the proxy that recorded these requests.
  impact: They do not show how the server behaves by itself.
  next_step: If that was not meant, remove the rule or switch throttling off, and record again.

# Failures in the network
connection_refused:
  cause: A machine refused connections.
  impact: The service could not be used.
  next_step: Check that the service runs and listens on this port, and that no firewall rejects it.
connection_unanswered:
  cause: Attempts to connect got no answer.
  impact: The service could not be reached, and its callers waited.
  next_step: Check that the machine is up, and the firewalls and routes on the way to it.
connection_reset:
  cause: Connections were cut off.
  impact: The work that was under way on them failed.
  next_step: Look at the logs of the side that cut them, and of any firewall or load balancer in between.
idle_timeout:
  cause: Connections die when they have been idle.
  impact: The next request on such a connection hangs or fails.
  next_step: Send keep-alives more often than the idle time, or raise the time-out of the firewall or NAT in between.
unreachable:
  cause: A machine or port could not be reached.
  impact: Nothing that depends on it worked.
  next_step: Check that the address is right and the machine is up, and then the routes and firewalls.
dns_failure:
  cause: Looking up a name failed.
  impact: The client could not connect, or did so only after a wait.
  next_step: Check the spelling of the name, its DNS record, and that each of the client's resolvers works.
tls_failure:
  cause: A secure connection could not be set up.
  impact: No request got through on it.
  next_step: Check the certificate and its names, the TLS versions of both sides, and that this port speaks TLS.
bad_certificate:
  cause: A server showed a certificate that clients should not trust.
  impact: Clients refuse to connect, or learn to ignore warnings.
  next_step: Replace it with a valid certificate for this name.
protocol_error:
  cause: A service or device reported errors.
  impact: The operations that it refused did not happen.
  next_step: Give the error and its time to the owner of that service or device.
capture_gaps:
  cause: The recording misses some packets.
  impact: What they held could not be checked.
  next_step: Capture again with a narrower filter or a larger buffer.

# Failures of web requests
failed_requests:
  cause: A web request failed.
  impact: The page or program did not get what it asked for.
  next_step: Give the request, its time and the error to the server's owner, to find in its logs.
failure_cascade:
  cause: One request failed, and those after it failed too.
  impact: The application stopped working from that point.
  next_step: Fix the first failure, and then record the same steps again.
expired_jwt:
  cause: The client used a login token that had expired.
  impact: A server that checks the token refuses such requests.
  next_step: Have the client renew its token before it expires, and check the client's clock.
stale_token:
  cause: The client kept using an old login token after it was given a new one.
  impact: A server that has withdrawn the old token refuses such requests.
  next_step: Have the client store the new token and use it everywhere.
state_mismatch:
  cause: A single sign-on came back with a state that the client had not sent.
  impact: The application must refuse that login.
  next_step: Check how the application keeps the state between the two steps, and whether two logins ran at once.
pkce_mismatch:
  cause: A single sign-on was finished with a proof that does not fit its start.
  impact: The login provider must refuse that login.
  next_step: Check how the application keeps its PKCE verifier between the two steps.
cookie_not_sent:
  cause: The browser did not send the session cookie back.
  impact: The user was treated as logged out.
  next_step: Correct the cookie's attributes where the server sets it, as the finding describes.
session_replaced:
  cause: The session changed while a form still held the old session's token.
  impact: The server refused the form.
  next_step: Find what starts the new session, or have the page fetch a new token.
unescaped_value:
  cause: The client sent a value without escaping it.
  impact: The server read another value, and refused the request.
  next_step: Have the client URL-encode this value.
login_rejected:
  cause: A login was rejected.
  impact: The user did not get in.
  next_step: Check the account and its password, and the reason in the server's log.
form_rejected:
  cause: A form was rejected.
  impact: What the user entered was not accepted.
  next_step: Compare what was sent with the server's message, or with a recording in which it works.
cors_preflight:
  cause: A server did not allow a web page from another site to call it.
  impact: The browser did not send the request.
  next_step: Allow this origin, method and headers in the server's CORS settings.
cors_blocked:
  cause: A server did not allow a web page from another site to read its answer.
  impact: The page saw a failure, although the server answered.
  next_step: Allow this origin in the server's CORS settings.
redirect_loop:
  cause: Pages kept redirecting to each other.
  impact: The user never reached the page.
  next_step: Check the redirect rules, and whether the cookie that should end the loop comes back.

# Attacks
beacon:
  cause: A machine contacts a server at regular intervals, as remote-controlled malware does.
  impact: If it is malware, somebody else can control that machine.
  next_step: >-
    Find the program that makes these connections. If nobody knows it, isolate the machine and block the server.
dns_tunnel:
  cause: A machine appears to hide data in DNS look-ups.
  impact: Data or commands can pass the firewall unseen.
  next_step: Find the program that makes these look-ups. If nobody knows it, isolate the machine and block the domain.
icmp_tunnel:
  cause: A machine appears to hide data in pings.
  impact: Data or commands can pass the firewall unseen.
  next_step: Find the program that sends these pings. If nobody knows it, isolate the machine and block the other side.
port_scan:
  cause: A machine probed for open services.
  impact: That often comes before an attack on what it found.
  next_step: >-
    Check whether this is an approved scanner. If not, block or isolate it, and review the services that answered.
host_sweep:
  cause: A machine searched the network for other machines.
  impact: That often comes before an attack on what it found.
  next_step: Check whether this is approved monitoring. If not, isolate the machine and examine it.
flood:
  cause: A machine was flooded with traffic.
  impact: Its real users may be slowed or shut out.
  next_step: Filter or limit this traffic ahead of the machine. The senders' addresses may be forged.
arp_spoofing:
  cause: A device claims the address of another machine.
  impact: It may read or change the traffic that is meant for that machine.
  next_step: Find the device by its hardware address on the switch, and disconnect it unless it belongs there.
large_upload:
  cause: A machine sent much data to an outside server.
  impact: If that was not intended, the data has left the organisation.
  next_step: Ask the machine's owner what was sent. If nobody knows, block the server and examine the machine.
odd_port:
  cause: A protocol is used on a port that is not its own.
  impact: That may be a way around the firewall's rules.
  next_step: Find the program at each end, and check that it is approved.
threat_list:
  cause: The traffic matches an entry in a list of known threats.
  impact: The machine that took part may be compromised.
  next_step: Check that the entry is current. If so, block it and examine the machine.
yara_match:
  cause: A transferred file matches a detection rule.
  impact: If the file is hostile, the machine that received it may be compromised.
  next_step: Look the file's hash up, and check whether the file was opened or run.

# Weaknesses
cleartext_login:
  cause: A password or token crossed the network without encryption.
  impact: Anyone on the path could have read it.
  next_step: Change it, and move this service to an encrypted protocol.
  exposure: true
secret_over_http:
  cause: Secrets crossed the network without encryption.
  impact: Anyone on the path could have read them.
  next_step: Use HTTPS on this path, and replace the secrets unless the network is trusted.
  exposure: true
secret_in_url:
  cause: A secret was sent as part of a web address.
  impact: It stays in logs and browser histories.
  next_step: Send it in a header or the body instead, and replace it.
  exposure: true
secret_to_third_party:
  cause: A secret was sent to another company's site.
  impact: That site could use it.
  next_step: Stop the page or program from passing it on, and replace it.
  exposure: true
cookie_flags:
  cause: A session cookie lacks a protection.
  impact: It is easier to steal.
  next_step: Set Secure and HttpOnly on the cookie.
  exposure: true
