import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from capsift.cases.reports import markdown
from capsift.cases.reports.outline import Bullets, Code, Paragraph, Section, Table
from tests.cases.intrusion import MARKUP, URL

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.tshark
def test_markup_stays_text_in_markdown(written):
    page = LexborHTMLParser(GFM.render(written("markdown")))
    assert MARKUP in page.body.text()
    assert URL in [code.text() for code in page.css("code")]
    assert not page.css("a, img, b")


PIECES = [*"\\`*_[]()<>|&#!~-+=.1 a\n\t", "http://x.test", "www.x.test", "a@x.test", "&amp;", "```", "<b>"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
def test_any_text_is_text_in_markdown(text):
    blocks = [Paragraph(text + "."), Bullets([text + "."]), Table(["h"], [[text], [Code(text)]])]
    page = LexborHTMLParser(GFM.render(markdown.render(Section("t", blocks))))
    tags = [node.tag for node in page.css("body *") if node.tag != "code"]
    assert tags == "h1 p ul li table thead tr th tbody tr td tr td".split()
    expected = text.replace("\n", "\\n").replace("\t", "\\t").replace(" ", "")
    assert [node.text().replace(" ", "") for node in page.css("p, li, td")] == [f"{expected}."] * 2 + [expected] * 2
