"""SQL conditions that tell which ICMP error a row of `packets` is. ICMP and ICMPv6 number the same errors differently.

The `quoted_` columns of such a row describe the packet that caused the error.
"""

IS_DESTINATION_UNREACHABLE = "icmp_type = if(transport = 'icmp', 3, 1)"

# Two of the reasons that "destination unreachable" can give.
IS_PORT_UNREACHABLE = "icmp_code = if(transport = 'icmp', 3, 4)"
IS_PROHIBITED = "list_contains(if(transport = 'icmp', [9, 10, 13], [1, 5, 6]), icmp_code)"

_IS_FRAGMENTATION_NEEDED = "transport = 'icmp' AND icmp_type = 3 AND icmp_code = 4"
_IS_PACKET_TOO_BIG = "transport = 'icmpv6' AND icmp_type = 2"
IS_TOO_BIG = f"({_IS_FRAGMENTATION_NEEDED} OR {_IS_PACKET_TOO_BIG})"
"""A packet exceeded the path's MTU. In ICMP, but not in ICMPv6, this is a case of "destination unreachable"."""
