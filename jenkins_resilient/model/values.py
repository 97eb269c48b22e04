"""What all values share."""

from msgspec import Struct


class Value(Struct, frozen=True, omit_defaults=True):
    """An immutable value. In JSON, a field that has its default is left out."""
