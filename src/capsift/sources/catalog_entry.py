"""The catalog's record of one open capture."""

import msgspec

from capsift import cache
from capsift.open_options import Options


class CatalogEntry(msgspec.Struct):
    """A source with the options that it was opened with."""

    source: str
    """An absolute path, a glob, a URL or `live`."""
    options: Options = Options()
    names: list[str] = []
    """The most recently used last."""
    opened: float = 0
    """Seconds since the epoch."""
    chosen_names: list[str] = []
    """Those of `names` that the user gave. The others were made from the file's name."""

    @property
    def key(self) -> str:
        """The name of the entry's index folder. It differs for each source and each set of options."""
        options = self.options
        # The fingerprint uses `repr(options)`, which leaves out the options that may be secret, so they are added here.
        # Unused ones are not added, so that the keys of existing folders stay the same.
        secret_options: list[object] = []
        if options.secrets or options.secret_fields or options.decrypt:
            secret_options += [options.secrets, options.secret_fields]
        if options.decrypt:
            secret_options.append(options.decrypt_identity)
        return cache.fingerprint(self.source, options, *secret_options)

    @property
    def name(self) -> str:
        if self.names:
            return self.names[-1]
        return self.source

    @property
    def is_download(self) -> bool:
        return self.source.lower().startswith(("http://", "https://"))
