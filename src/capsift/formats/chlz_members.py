"""Lists the transactions in Charles' zipped session (.chlz)."""

import zipfile

META_SUFFIX = "-meta.json"


def transaction_members(archive: zipfile.ZipFile) -> list[str]:
    """Return the `N-meta.json` members of a .chlz, in the order of their numbers."""
    names = []
    for name in archive.namelist():
        if name.endswith(META_SUFFIX) and name.removesuffix(META_SUFFIX).isdecimal():
            names.append(name)
    return sorted(names, key=lambda name: (len(name), name))  # a shorter number is a smaller one
