"""The flags of the TCP header, and SQL conditions on the `tcp_flags` column of the packet index."""

FIN = 0x01
SYN = 0x02
RST = 0x04
ACK = 0x10

# The three packets of a handshake.
IS_SYN = f"tcp_flags & {SYN | ACK} = {SYN}"
IS_SYN_ACK = f"tcp_flags & {SYN | ACK} = {SYN | ACK}"
IS_ACK = f"tcp_flags & {SYN | RST | ACK} = {ACK}"

OPENS_OR_CLOSES = f"tcp_flags & {SYN | FIN | RST} > 0"
