"""The replies of trace_request and generate_script."""

from capsift.codegen.script import Script
from capsift.content.field import name_in
from capsift.errors import InvalidParameter
from capsift.exports import mermaid
from capsift.model import Exchange
from capsift.provenance.request_chain import Chain, Link
from capsift.provenance.request_inputs import input_roots
from capsift.provenance.value_sources import Input, ValueSource
from capsift.redaction.masked_decodings import hide_masked_decodings
from capsift.redaction.reply_types import Named, OwnText, Record, Shortened, non_empty, own_texts
from capsift.redaction.structured_data import redact_data

from .envelope import to_json
from .paging import page
from .reply_context import ReplyContext
from .text_formatting import request_line

_LONGEST_VALUE = 100
_MAX_LEFT_OUT = 200
_ROOM_BESIDE_SCRIPT = 4000
_NOTES_BY_SOURCE = {
    "user": OwnText("the user supplies this"),
    "unknown": OwnText("an earlier response that was not captured may have set this"),
}
_NOTES_BY_BASIS = {
    "typed": OwnText("the user typed this"),
    "computed": OwnText("the client computes this from the user's credentials"),
    "body": OwnText("a digest of the body"),
    "signature": OwnText("a signature that capsift cannot compute"),
}
_HOSTS_ADVICE = OwnText("set HOSTS=*=http://127.0.0.1:8080, or HOST=URL pairs with commas")


def trace_request(context: ReplyContext, chain: Chain, *, limit: int | None = None, offset: int = 0) -> Record:
    """Present the chain, with one page of its last request's inputs."""
    # Inputs are shown decoded too, so a text whose encoded form is masked must become a secret itself.
    hide_masked_decodings(input_roots(chain.last.exchange), context.redactor)

    def title(exchange: Exchange) -> str:
        return str(redact_data(request_line(exchange), context.redactor))

    return Record(
        request=request_line(chain.last.exchange),
        inputs=page(_listed_inputs(chain), limit, offset, _input),
        chain=[_link(link) for link in chain.links],
        user_supplies=[Record(index=needed.index, where=needed.input.field.where) for needed in chain.user_supplies],
        left_out=chain.left_out[-_MAX_LEFT_OUT:],
        # The graph's labels are masked as it is written, since Mermaid's escapes would hide a secret from the redactor.
        mermaid=OwnText(mermaid.graph(chain.links, title, context.redactor)),
    )


def _listed_inputs(chain: Chain) -> list[Input]:
    """Return the inputs that vary, then the constants. The constant segments of the path are left out."""
    varying = []
    constants = []
    for request_input in chain.inputs:
        if request_input.source.kind != "constant":
            varying.append(request_input)
        elif request_input.field.kind != "path":
            constants.append(request_input)
    return varying + constants


def _input(request_input: Input, longest: int = _LONGEST_VALUE) -> Record:
    """Present an input's value and its origin. For a digest, the origin is that of the value which was hashed."""
    source = request_input.source
    origin = source.root
    shown = Record(where=request_input.field.where)
    if source.value:
        name = name_in(request_input.field.where)
        shown["value"] = Shortened(Named(source.value, name), longest)
    shown["source"] = OwnText(origin.kind)
    producer = origin.producer
    if producer:
        shown["from"] = Record(index=producer.index, where=producer.where)
    shown.update(non_empty(via=own_texts(request_input.via), note=_note_on(origin)))
    return shown


def _note_on(source: ValueSource) -> OwnText | None:
    """Return the sentence that explains the source, if it needs one."""
    if source.doubt:
        return OwnText(f"this {source.doubt}")  # a doubt is worded as the end of a sentence about the value
    return _NOTES_BY_BASIS.get(source.basis) or _NOTES_BY_SOURCE.get(source.kind)


def _link(link: Link) -> Record:
    return non_empty(index=link.exchange.index, request=request_line(link.exchange), needs=link.needs)


def chain_graph(context: ReplyContext, chain: Chain) -> Record:
    """Present the chain for drawing: as `trace_request` does, with whole values, and arrows in place of Mermaid."""
    reply = trace_request(context, chain)
    reply["inputs"] = [_input(request_input, context.max_chars) for request_input in _listed_inputs(chain)]
    del reply["mermaid"]
    reply["arrows"] = []
    for link in chain.links:
        for producer in link.needs:
            arrow = Record(start=producer, end=link.exchange.index, label=link.label_for(producer))
            reply["arrows"].append(arrow)
    return reply


def generate_script(context: ReplyContext, script: Script) -> Record:
    """Present the script.

    Raises InvalidParameter if the script was not written to a file and is too long for a reply.
    """
    reply = non_empty(path=script.path)
    reply["requests"] = script.requests
    reply["environment"] = Record({name: OwnText(purpose) for name, purpose in script.environment.items()})
    reply["caveats"] = script.caveats
    if script.language != "curl":
        reply["left_out"] = script.left_out[-_MAX_LEFT_OUT:]
        reply["to_send_elsewhere"] = _HOSTS_ADVICE
    if script.path is None:
        if len(to_json(script.text)) > context.max_chars - _ROOM_BESIDE_SCRIPT:
            raise InvalidParameter("The script is too long for a reply. Give a path to write it to.")
        # A script is masked as it is written. A placeholder added now would break its code.
        reply["script"] = OwnText(script.text)
    return reply
