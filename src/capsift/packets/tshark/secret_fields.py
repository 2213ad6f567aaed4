"""Which of Wireshark's fields hold a password or a key."""

import re

_SECRET_NAME = re.compile(
    r"(?i)(?:passw(?:or)?d|passphrase|[._](?:pass|secret|psk|pmk|kck|kek|tk|b?i?gtk|keyvalue|sess(?:ion)?_?key)"
    r"|^snmp\.community|^ldap\.simple|^zbee.*\.(?:sec|cmd)\.key|^wlan\.ft\.subelem\.\w+\.key)$"
)


def is_secret_field(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
