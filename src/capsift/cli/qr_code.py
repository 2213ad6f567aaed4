"""Draws a QR code in the terminal."""

import io

import click


def print_qr_code(text: str) -> None:
    import segno

    drawing = io.StringIO()
    segno.make_qr(text).terminal(out=drawing, compact=True)
    # segno draws the light squares as blocks, so the code must be white on black, whatever the terminal's colours.
    for line in drawing.getvalue().splitlines():
        click.secho(line, fg="bright_white", bg="black")
