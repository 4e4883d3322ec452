"""Keeps users' text from acting on the terminal."""


def printable(text: str) -> str:
    """One line, with control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
