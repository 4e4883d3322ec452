"""The API's messages, as a page shows them."""

from markupsafe import Markup

from app.pages.formatting import isolated


def prose(message: str) -> Markup:
    """What a message quotes in backticks is set apart, and cannot reorder the words around it."""
    pieces = message.split("`")
    if len(pieces) % 2 == 0:
        return isolated(message)
    quoted = Markup("<code><bdi>{}</bdi></code>")
    return Markup().join(
        quoted.format(text) if at % 2 else isolated(text) for at, text in enumerate(pieces)
    )
