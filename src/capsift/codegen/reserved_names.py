"""The names that a variable must not have, in any of the languages."""

import builtins
import keyword
from functools import cache

from .codec_imports import codec_modules
from .helpers import values as script_helpers

# Names that a generated script defines or imports itself.
_OF_SCRIPTS = (
    "client reply request_body login connect main check cookie base_url system_trust allow_secure_cookies aws_v4 "
    "os sys gzip ssl hmac httpx fnmatchcase"
)
# JavaScript's reserved words, then names that k6 and Postman scripts use.
_OF_JAVASCRIPT = (
    "arguments case catch const debugger default delete do enum export extends false function implements instanceof "
    "interface let new null package private protected public static switch this throw true typeof undefined var void "
    "http crypto encoding options fail send group pm"
)


@cache
def _fixed_names() -> frozenset[str]:
    of_python = [*keyword.kwlist, *dir(builtins)]
    return frozenset([*of_python, *dir(script_helpers), *_OF_SCRIPTS.split(), *_OF_JAVASCRIPT.split()])


def reserved_names() -> frozenset[str]:
    return _fixed_names() | {module.partition(".")[0] for module in codec_modules()}
