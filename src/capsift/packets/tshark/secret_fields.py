"""Which of Wireshark's fields hold a password or a key."""

import re

_SECRET_NAME = re.compile(
    r"""(?:
        passw(?:or)?d | passphrase
        # The last word of a name. Those from psk to gtk are Wi-Fi's keys.
        | [._] (?: pass | secret | psk | pmk | kck | kek | tk | b?i?gtk | keyvalue | sess(?:ion)?_?key )
        | ^snmp\.community
        | ^ldap\.simple
        | ^zbee.*\.(?:sec|cmd)\.key
        | ^wlan\.ft\.subelem\.\w+\.key
    )$""",
    re.IGNORECASE | re.VERBOSE,
)


def is_secret_field(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
