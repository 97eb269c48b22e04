"""Shortening text that is too long to keep or to show."""

import math

COLOUR = r"\x1b\[[0-9;]*[mK]"
"""A terminal's code for a colour, which neither a report nor a log keeps."""


def clip(text: str, most: int, gap: str = "...", head_share: float = 0.5) -> str:
    """Cut the middle, since both ends of an id or a message tell more."""
    if len(text) <= most:
        return text
    kept = most - len(gap)
    head = math.ceil(kept * head_share)
    return text[:head] + gap + text[len(text) - (kept - head) :]
