"""Checks the options that a capture is opened with."""

from collections.abc import Sequence

from capsift import paths
from capsift.content.text import well_formed
from capsift.errors import InvalidParameter
from capsift.formats import proto_schema
from capsift.open_options import DecryptRule, Options
from capsift.settings import Settings


def checked_options(
    settings: Settings,
    *,
    keylog: str,
    wpa_keys: Sequence[str],
    decode_as: Sequence[str],
    preferences: Sequence[str],
    proto_file: str,
    proto_root: str,
    secrets: Sequence[str],
    secret_fields: Sequence[str],
    decrypt: Sequence[DecryptRule],
) -> Options:
    """Return the options of a capture, with its files checked and their paths made absolute."""
    root = None
    if proto_root:
        root = paths.folder(settings, proto_root)
    if keylog:
        keylog = str(paths.readable(settings, keylog))
    if proto_file:
        proto_file = str(proto_schema.locate(settings, proto_file, root))
    return Options(
        keylog=keylog,
        wpa_keys=tuple(wpa_keys),
        decode_as=tuple(decode_as),
        preferences=tuple(preferences),
        proto_file=proto_file,
        proto_root=str(root or ""),
        secrets=_distinct_texts("secrets", secrets),
        secret_fields=_distinct_texts("secret_fields", secret_fields),
        decrypt=tuple(decrypt),
    )


def _distinct_texts(argument: str, texts: Sequence[str]) -> tuple[str, ...]:
    """Return the texts sorted and without repeats, so that the same set always leads to the same index.

    Raises InvalidParameter if one is blank. The message quotes none of them, since they may be secrets.
    """
    if isinstance(texts, str):
        texts = [texts]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise InvalidParameter(f"Each item of {argument} must be a text that is not blank.")
    return tuple(sorted({well_formed(text) for text in texts}))
