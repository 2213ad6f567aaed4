import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.cases.intrusion import MARKUP


@pytest.mark.tshark
def test_the_page_stands_alone_and_markup_stays_text(written):
    page = LexborHTMLParser(written("html"))
    assert MARKUP in page.body.text()
    assert not page.css("script, img, b, link, iframe, [src], [onerror]")
    assert all(page.css_first(link.attributes["href"]) for link in page.css("a"))
    assert "default-src 'none'" in page.css_first("meta[http-equiv]").attributes["content"]
    assert len(page.css("svg rect.high")) >= 30
