"""The languages of scripts, and the way from a chain to a script in one of them."""

from collections.abc import Callable
from typing import NamedTuple

from capsift.provenance.request_chain import Chain
from capsift.provenance.request_inputs import input_roots
from capsift.redaction.masked_decodings import hide_masked_decodings
from capsift.redaction.redactor import Redactor

from .app_encryption import NO_ENCRYPTION, Encryption
from .curl import curl_command
from .plan import Plan
from .planner import make_plan
from .script import Language, Script
from .writers import k6, postman, python


class _Writer(NamedTuple):
    write: Callable[[Plan], str]
    limits: Callable[[Plan], list[str]] = lambda plan: []
    """Gives a caveat for each part of a plan that the language cannot do."""


_WRITERS = {
    "python": _Writer(python.python_script),
    "k6": _Writer(k6.k6_script, k6.limits),
    "postman": _Writer(postman.postman_collection, postman.limits),
}


def script_for(chain: Chain, language: Language, redactor: Redactor, encryption: Encryption = NO_ENCRYPTION) -> Script:
    """Return a script that sends the chain. For curl, it sends the last request alone."""
    if language == "curl":
        last = chain.last
        signatures = [sent.source.value for sent in last.inputs if sent.source.basis == "signature"]
        return curl_command(last.exchange, redactor, last.context.authentication, signatures, encryption)
    # Before planning, the redactor must learn the decoded text of each encoded input that it masks.
    for link in chain.links:
        hide_masked_decodings(input_roots(link.exchange), redactor)
    plan = make_plan(chain, redactor, encryption)
    writer = _WRITERS[language]
    plan.caveats = [*encryption.caveats, *plan.caveats, *writer.limits(plan)]
    requests = [step.index for step in plan.steps]
    return Script(writer.write(plan), language, requests, plan.environment, plan.caveats, plan.left_out)
