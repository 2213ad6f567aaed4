"""Decides where a script's login ends and its action begins."""

from capsift.provenance.request_chain import Chain, Link
from capsift.provenance.request_kinds import is_write
from capsift.redaction.secret_names import Suspicion, suspicion_of


def count_login_steps(chain: Chain) -> int:
    """Return how many of the first steps make up the script's login. It is 0 if the target is itself a login.

    The login ends at the last step before the target that logs in, that trades one credential for another,
    or that the redirects of such a step lead to.
    """
    if chain.last.is_login:
        return 0
    credential_givers = _credential_givers(chain.links)
    before_target = chain.links[: chain.links.index(chain.last)]
    count = 0
    for position, link in enumerate(before_target):
        trades_credential = link.exchange.index in credential_givers and _may_exchange_credentials(link)
        is_next_after_login = count > 0 and position == count
        follows_login_redirect = is_next_after_login and link.context.continues is not None
        if link.is_login or trades_credential or follows_login_redirect:
            count = position + 1
    return count


def _credential_givers(links: list[Link]) -> set[int]:
    """Return the indexes of the requests whose replies give a cookie or an Authorization header that is sent.

    A cookie with a password's name does not count.
    """
    indexes: set[int] = set()
    for link in links:
        for request_input in link.inputs:
            source = request_input.source
            is_authorization = request_input.field.where.endswith("authorization")
            is_session_cookie = source.basis == "cookie" and suspicion_of(source.name) is not Suspicion.PASSWORD
            if is_authorization or is_session_cookie:
                indexes.update(source.needs)
    return indexes


def _may_exchange_credentials(link: Link) -> bool:
    """Return whether the request may trade one credential for another.

    A write may, and so may a request with computed authentication, unless it sends text that the user typed.
    """
    if any(sent.source.basis == "typed" for sent in link.inputs):
        return False
    return is_write(link.exchange) or link.context.authentication is not None
