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


def test_a_refused_data_command_starts_no_mail():
    envelope = b"MAIL FROM:<a@a.test>\r\nRCPT TO:<b@b.test>\r\nDATA\r\n"
    sent = b"EHLO pc\r\n" + envelope + b"RSET\r\n" + envelope + b"Subject: Hi\r\n\r\n.\r\n" + envelope + b"quit\r\n"
    (mail,) = _smtp_mails(HalfStream([Segment(1, 0, 0, sent)]))
    assert (mail.data, mail.complete) == (b"Subject: Hi\r\n\r\n", True)


def test_the_chunks_of_a_refused_mail_are_not_joined_to_the_next():
    sent = b"BDAT 12\r\nSubject: A\r\nRSET\r\nMAIL FROM:<a@a.test>\r\nBDAT 12 LAST\r\nSubject: B\r\n"
    mails = _smtp_mails(HalfStream([Segment(1, 0, 0, sent)]))
    assert [(mail.data, mail.complete) for mail in mails] == [(b"Subject: A\r\n", False), (b"Subject: B\r\n", True)]
