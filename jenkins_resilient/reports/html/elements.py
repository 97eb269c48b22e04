"""Elements in which users' text can only be text, and lists that keep within a size.

An artifact store such as S3 serves a page without its stylesheet, so what makes it readable is in the elements.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lxml import etree

from jenkins_resilient.reports.summary import Figure
from jenkins_resilient.reports.wording import block, inline
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.outputs import RESULTS, STYLESHEET

Element = etree._Element
Child = Element | str | None
_UNFOLDED = 10  # Rows that leave the next section in sight.


def tag(selector: str, *children: Child, **attributes: str) -> Element:
    """`selector` is a tag with its classes, as in "td.number". Children that are None or "" are left out."""
    name, _, classes = selector.partition(".")
    element = etree.Element(name, {key.replace("_", "-"): inline(value) for key, value in attributes.items()})
    if classes:
        element.set("class", classes.replace(".", " "))
    last = None
    for child in children:
        if isinstance(child, str):
            if last is None:
                element.text = (element.text or "") + block(child)
            else:
                last.tail = (last.tail or "") + block(child)
        elif child is not None:
            element.append(child)
            last = child
    return element


def unstyled(text: str) -> Element:
    """Punctuation that the stylesheet hides, since its layout does the same job."""
    return tag("span.unstyled", text)


def test_name(test: str) -> Element:
    holder, separator, name = clip(inline(test), 400).rpartition("::")
    return tag("code.id", tag("span.faint", holder + separator) if holder else None, name)


def fitting(elements: Iterable[Element], most_bytes: int) -> list[Element]:
    """As many as fit, from the start. Pass a generator, so that the rest are never built."""
    kept = []
    for element in elements:
        most_bytes -= len(etree.tostring(element, method="html", encoding="utf-8"))
        if most_bytes < 0:
            break
        kept.append(element)
    return kept


def more(count: int) -> Element | None:
    if count <= 0:
        return None
    text = f"{count:,} more are left out to keep this page small. "
    return tag("p.more", text, tag("a", RESULTS, href=RESULTS), " has them all.")


def table(headings: Sequence[str], rows: Iterator[Iterable[Child]], total: int, most_bytes: int = 30_000) -> Element:
    """Of `total` rows, as many as fit. Those after the first few are folded away."""

    def part(body: list[Element]) -> Element:
        head = tag("thead", tag("tr", *(tag("th", heading, align="left") for heading in headings)))
        return tag("table", head, tag("tbody", *body), cellpadding="6", rules="rows")

    body = fitting((tag("tr", *(tag("td", cell) for cell in row)) for row in rows), most_bytes)
    rest = body[_UNFOLDED:]
    folded = tag("details", tag("summary.more", f"Show {len(rest):,} more"), part(rest)) if rest else None
    return tag("div.panel", part(body[:_UNFOLDED]), folded, more(total - len(body)))


def section(anchor: str, title: str, count: int | None, *children: Child) -> Element:
    badge = None if count is None else tag("span.count", unstyled("("), f"{count:,}", unstyled(")"))
    return tag("section", tag("h2", f"{title} ", badge), *children, id=anchor)


def listing(
    anchor: str, title: str, headings: Sequence[str], rows: Iterator[Iterable[Child]], total: int
) -> Element | None:
    """A section that is one table, unless that has no rows."""
    return section(anchor, title, total, table(headings, rows, total)) if total else None


def figure_panels(figures: Iterable[Figure]) -> Element:
    def panel(each: Figure) -> Element:
        remark = "; ".join(filter(None, (each.unit, each.remark)))
        return tag("div.panel", tag("dt", each.title), tag("dd.figure", each.value), tag("dd.faint", remark))

    return tag("dl", *map(panel, figures))


def stylesheet() -> bytes:
    return Path(__file__).with_name(STYLESHEET).read_bytes()


def navigation(sections: Iterable[Element]) -> Element:
    links = (tag("a", (each[0].text or "").strip(), href=f"#{each.get('id')}") for each in sections)
    return tag("nav", *[child for link in links for child in (unstyled(" · "), link)][1:])


def document(title: str, styles: str, *body: Element) -> bytes:
    """A whole page. `styles` names a file, since Jenkins' policy forbids inline ones."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="stylesheet", href=styles),
    )
    root = tag("html", head, tag("body", *body), lang="en")
    return etree.tostring(root, method="html", encoding="utf-8", doctype="<!DOCTYPE html>")
