"""A request, with what the browser did to make it."""

from typing import NamedTuple

from capsift.model import Exchange

from .computed_authentication import ComputedAuthentication
from .form_submissions import Submission
from .written_back_json import Document


class RequestContext(NamedTuple):
    request: Exchange
    continues: Exchange | None
    """The exchange whose redirect it follows."""
    submission: Submission | None
    """The form that it submits."""
    document: Document | None
    """The JSON document that it writes back."""
    authentication: ComputedAuthentication | None
