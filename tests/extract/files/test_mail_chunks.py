from capsift.extract.files.protocols.mail import _smtp_mails
from capsift.framing.half_stream import HalfStream, Segment


def test_a_bdat_chunk_may_end_in_the_middle_of_a_line():
    sent = b"EHLO pc\r\nBDAT 9\r\nSubject: BDAT 7 LAST\r\nTwo\r\n\r\nQUIT\r\n"
    (mail,) = _smtp_mails(HalfStream([Segment(1, 0, 0, sent)]))
    assert (mail.data, mail.complete) == (b"Subject: Two\r\n\r\n", True)


def test_a_mail_without_its_last_chunk_is_given_as_incomplete():
    sent = b"EHLO pc\r\nBDAT 900\r\nSubject: Cut\r\n"
    (mail,) = _smtp_mails(HalfStream([Segment(1, 0, 0, sent)]))
    assert (mail.data, mail.complete) == (b"Subject: Cut\r\n", False)
