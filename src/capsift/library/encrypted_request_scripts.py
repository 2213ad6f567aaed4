"""Scripts for a capture that was opened with rules for decryption.

A script has no key, so it is made from the requests as they were captured. A script made from their plain text would
send that text to the server unencrypted.

Here `source` gives the exchanges decrypted (`plain`), and an `UndecryptedSource` gives them as they were captured.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from capsift.codecs.printable import printable
from capsift.codegen.app_encryption import Encryption
from capsift.codegen.languages import script_for
from capsift.codegen.script import Language, Script
from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.searchable_text import concealed_text
from capsift.model import Body, Exchange, Side
from capsift.provenance.request_chain import Chain, Link
from capsift.redaction.redactor import Redactor
from capsift.sources.source import Source
from capsift.sources.still_encrypted_source import UndecryptedSource
from capsift.wording import listed

from .ciphertext_masking import hide_ciphertexts

_MAX_LISTED = 20


def script_without_keys(
    source: Source,
    second: Source | None,
    chain_in: Callable[[Source, Source | None], Chain],
    language: Language,
    redactor: Redactor,
) -> Script:
    """Return a script that sends the recorded ciphertext, with caveats on what it cannot do.

    `second` is another recording of the same flow, if there is one. `chain_in(source, second)` returns the chain of
    requests that the script must send.
    """
    plain_chain = chain_in(source, second)
    with ExitStack() as resources:
        undecrypted = resources.enter_context(closing(UndecryptedSource(source)))
        undecrypted_second = second
        if second and second.entry.options.decrypt:
            undecrypted_second = resources.enter_context(closing(UndecryptedSource(second)))
        redactor.add_secrets_lazily(undecrypted.known_secrets)
        ciphertexts, ivs_and_tags = hide_ciphertexts(source, redactor)

        sent_chain = chain_in(undecrypted, undecrypted_second)
        caveats = _caveats_on_encryption(plain_chain, sent_chain, source)
        caveats += _leave_out_binary_secrets(sent_chain, source, redactor)
        encryption = Encryption(tuple(caveats), ciphertexts, _safe_to_show(ivs_and_tags, redactor))
        _keep_as_recorded(sent_chain, source, encryption, ivs_and_tags)
        return script_for(sent_chain, language, redactor, encryption)


def _safe_to_show(ivs_and_tags: frozenset[str], redactor: Redactor) -> frozenset[str]:
    """Return the IVs and tags that would be masked only for looking random, and not for their name or format."""
    by_name_or_format = redactor.without_entropy()
    return frozenset(text for text in ivs_and_tags if not by_name_or_format.would_hide(text))


def _keep_as_recorded(chain: Chain, source: Source, encryption: Encryption, ivs_and_tags: frozenset[str]) -> None:
    """Remove each ciphertext, IV and tag from the inputs, or the script would generate them as if they were ids."""
    for link in chain.links:
        plain = source.store.head(link.exchange.index)
        if plain.encrypted:
            link.inputs[:] = [
                request_input
                for request_input in link.inputs
                if not _is_made_by_encryption(request_input.field, plain, encryption, ivs_and_tags)
            ]


def _is_made_by_encryption(field: Field, plain: Exchange, encryption: Encryption, ivs_and_tags: frozenset[str]) -> bool:
    """Return whether a field of the captured request is a ciphertext, an IV or a tag."""
    is_ciphertext = plain.was_encrypted("request", field.where) or encryption.is_ciphertext(field.value)
    as_base64 = field.value.replace(" ", "+")  # Decoding a form turns base64's + into a space.
    return is_ciphertext or as_base64 in ivs_and_tags


def _caveats_on_encryption(plain_chain: Chain, sent_chain: Chain, source: Source) -> list[str]:
    """Return what the script cannot do.

    `plain_chain` is the chain of requests that was traced in the decrypted exchanges. `sent_chain` was traced without
    decrypting, and is the one that the script sends.
    """
    encrypted_requests = _indexes_with_encrypted("request", sent_chain.links, source)
    encrypted_replies = _indexes_with_encrypted("response", [*sent_chain.links, *plain_chain.links], source)
    caveats = []
    if encrypted_requests:
        caveats.append(
            f"The script cannot encrypt (index {listed(encrypted_requests, most=_MAX_LISTED)}). It sends ciphertext as "
            "it was recorded, which export_session gives, so the values inside cannot change."
        )
    if encrypted_replies:
        caveats.append(
            f"The script cannot decrypt the replies (index {listed(encrypted_replies, most=_MAX_LISTED)}), so it takes "
            "no value from their plain text and does not check it. trace_request shows the whole chain."
        )
    return caveats


def _indexes_with_encrypted(side: Side, links: Sequence[Link], source: Source) -> list[int]:
    """Return the indexes of the links' exchanges in which the app encrypted something on this side."""
    heads = source.store.heads(sorted({link.exchange.index for link in links}))
    return [head.index for head in heads if any(place.side == side for place in head.encrypted)]


def _leave_out_binary_secrets(chain: Chain, source: Source, redactor: Redactor) -> list[str]:
    """Empty each body that is binary ciphertext and may hold a secret, and return a caveat for it.

    A script reads its secrets from environment variables, and those cannot hold binary data.
    """
    caveats = []
    for link in chain.links:
        request = link.exchange.request
        is_encoded_as_text = request.body.data.isascii() and printable(request.body.data) is not None
        if not is_encoded_as_text and _may_hold_a_secret(source.store.get(link.exchange.index), redactor):
            request.body = Body()
            index = link.exchange.index
            caveats.append(f"Request {index}: its body is ciphertext that may hold a secret, and is left out.")
    return caveats


def _may_hold_a_secret(plain: Exchange, redactor: Redactor) -> bool:
    """Return whether the request's whole body was encrypted, and holds a secret or could not be decrypted."""
    places = [place for place in plain.encrypted if place.side == "request" and place.is_whole_body]
    if not places:
        return False
    if any(place.failure for place in places):
        return True
    content = Content.of(plain.request)
    return bool(redactor.spans(content.data) or redactor.spans(concealed_text(content)))
