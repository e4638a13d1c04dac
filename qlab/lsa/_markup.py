"""Removal of markup from texts: URLs, e-mail addresses, HTML tags and character entities."""

import html
import re

_ENTITY = r"&(?:amp;)*(#?\w+;)"
# Some news feeds omit the leading ampersand of their entities.
_BARE_ENTITY = r" (#\d+;|quot;|amp;(?=\w)|(?<=  )amp;)"
# Text in angle brackets, such as <Acme Corp>, is a tag only with an HTML name or with attributes.
_TAG_NAMES = (
    "a|b|i|u|p|br|hr|em|ul|ol|li|tr|td|th|h[1-6]|div|span|font|code|pre|sub|sup|strong|table"
    "|tbody|blockquote|html|head|body|title"
)
_TAG = rf"(?i)<(?:/\w+|(?:{_TAG_NAMES}) ?/?|\w+\s+[\w-]+=[^<>]*)>"
_URL = r"(?i:https?://|ftp://|\bwww\.(?=\w))[^\s<>\"]*"
_EMAIL_OR_HANDLE = r"(?<![\w.+-])[\w.+-]*+@\w[\w.-]*"


def strip_markup(text: str) -> str:
    """Decode entities, and replace tags, URLs, e-mail addresses and @handles with spaces.

    Each regular expression is guarded by a much faster substring test, so text without markup costs
    almost nothing.
    """
    if ";" in text:
        text = re.sub(_BARE_ENTITY, r"&\1", text)
        text = re.sub(_ENTITY, lambda entity: html.unescape(f"&{entity[1]}"), text)
    if "<" in text:
        text = re.sub(_TAG, " ", text)
    if ("/" in text and "://" in text) or "www." in text or "WWW." in text:
        text = re.sub(_URL, " ", text)
    return re.sub(_EMAIL_OR_HANDLE, " ", text) if "@" in text else text
