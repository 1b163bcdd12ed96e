"""Rewrites a query so that the rows which it leaves unordered, or tied, come in a given order."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|[%:@]?\w+|[();]""", re.DOTALL)
_WRITES = {"insert", "update", "delete", "merge", "into", ";"}
#: Beside these, ORDER BY takes only the columns of the result.
_RESTRICTS_ORDER = {"distinct", "union", "intersect", "except", "for", "ties"}
_AFTER_ORDER = {"limit", "offset", "fetch"}


class Select(NamedTuple):
    """A statement that only reads, cut where its ORDER BY ends or would end."""

    head: str
    tail: str
    has_order: bool
    restricts_order: bool

    def in_order(self, is_reversed: bool) -> str:
        place = f"row_number() OVER () {'DESC' if is_reversed else 'ASC'}"
        if self.restricts_order:
            return f"SELECT * FROM (\n{self.head}{self.tail}\n) AS t ORDER BY {place}"
        return f"{self.head}\n{',' if self.has_order else 'ORDER BY'} {place} {self.tail}"


@functools.lru_cache(maxsize=1024)
def select(query: str) -> Select | None:
    """None if its rows cannot be put in another order."""
    query = query.rstrip("; \n\t")
    depth, words = 0, []
    outer: dict[str, int] = {}
    for match in _TOKEN.finditer(query):
        word = match.group().lower()
        depth += (word == "(") - (word == ")")
        if not word.startswith(("--", "/*")):
            words.append(word)
            if depth == 0:
                outer.setdefault(word, match.start())
    # Locking rows changes none.
    writes = any(word in _WRITES and last != "for" for last, word in zip(words, words[1:]))
    has_order, restricts_order = "order" in outer, not _RESTRICTS_ORDER.isdisjoint(outer)
    if words[:1] not in (["select"], ["with"]) or "from" not in outer or writes:
        return None
    # Only its limit may end a recursive query.
    if has_order and restricts_order or {"recursive", "limit"} <= outer.keys():
        return None
    end = min((outer[word] for word in _AFTER_ORDER & outer.keys()), default=len(query))
    return Select(query[:end], query[end:], has_order, restricts_order)
