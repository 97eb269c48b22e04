"""The `tree` parameter of Jenkins' remote API: `name`, `name[child,child]` and `name[...]{from,to}`."""

import itertools
import re
from collections.abc import Iterator


def parse(text):
    """To {name: (children, first, end)}. Raises ValueError if it is malformed."""
    tokens = re.findall(r"\{[^}]*\}|[\[\],]|[^\[\],{]+", text)[::-1]

    def accept(token):
        return tokens and tokens[-1] == token and tokens.pop()

    def nodes():
        tree = {}
        while True:
            name, children, first, end = tokens.pop() if tokens else "", {}, 0, None
            if not re.fullmatch(r"\w+|\*", name):
                raise ValueError(f"expected a name in {text}")
            if accept("["):
                children = nodes()
                if not accept("]"):
                    raise ValueError(f"expected ] in {text}")
            if tokens and tokens[-1].startswith("{"):
                low, comma, high = tokens.pop()[1:-1].partition(",")
                first = int(low or 0)
                end = (int(high) if high else None) if comma else first + 1
            tree[name] = (children, first, end)
            if not accept(","):
                return tree

    tree = nodes()
    if tokens:
        raise ValueError(f"unexpected {tokens[-1]} in {text}")
    return tree


def prune(value, tree):
    """Names that an object lacks are ignored, and `_class` always comes. A tree of None keeps everything."""
    if not isinstance(value, dict):
        return value
    result = {}
    for name, child in value.items():
        if name == "_class" or (name in tree if tree is not None else name != "allBuilds"):
            children, first, end = (tree or {}).get(name, (None, 0, None))
            if isinstance(child, list | Iterator):
                result[name] = [prune(each, children) for each in itertools.islice(child, first, end)]
            else:
                result[name] = prune(child, children)
    return result
