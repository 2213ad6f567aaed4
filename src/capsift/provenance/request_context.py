"""A request, with what the browser did to make it."""

from typing import NamedTuple

from capsift.model import Exchange

from .computed_authentication import ComputedAuthentication
from .form_submissions import Submission
from .written_back_json import Document


class RequestContext(NamedTuple):
    request: Exchange
    continues: Exchange | None
    """The exchange whose redirect the request follows."""
    submission: Submission | None
    """The form that the request submits."""
    document: Document | None
    """The JSON that an earlier response gave, and that the request sends back."""
    authentication: ComputedAuthentication | None
