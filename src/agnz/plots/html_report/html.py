"""The pieces of a page. Every text passes through `escape` here, and nowhere else is markup made."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from importlib.resources import files
from io import BytesIO

from matplotlib.figure import Figure

from agnz.analysis import TextTable


class Html(str):
    """Markup that is already safe."""


def element(tag: str, *children: str, **attributes: str) -> Html:
    """Plain strings among `children` are escaped. `class_` stands for class, and `_` for a hyphen."""
    opening = "".join(
        f' {name.strip("_").replace("_", "-")}="{escape(value)}"' for name, value in attributes.items()
    )
    if tag in ("img", "meta"):
        return Html(f"<{tag}{opening}>")
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{tag}{opening}>{content}</{tag}>")


def table_body(rows: Iterable[Iterable[str]]) -> Html:
    return element("tbody", *(element("tr", *(element("td", cell) for cell in row)) for row in rows))


def table(text: TextTable) -> Html:
    head = element("thead", element("tr", *(element("th", name) for name in text.headers)))
    rows = ([cell.replace("+-", "\N{PLUS-MINUS SIGN}") for cell in row] for row in text.rows)
    parts = element("caption", text.title), head if any(text.headers) else "", table_body(rows)
    return element("div", element("table", *parts))


def image(figure: Figure, description: str) -> Html:
    for ax in figure.axes:
        ax.minorticks_off()  # Laying them out takes longer than all the rest.
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    source = "data:image/png;base64," + b64encode(picture.getvalue()).decode()
    return element(
        "img", src=source, alt=description, class_="wide" if figure.get_figwidth() > 6 else "narrow"
    )


def side_by_side(*parts: str) -> Html:
    return element("div", *parts, class_="row")


def notes(texts: Iterable[str]) -> Html:
    return Html("".join(element("p", text) for text in texts))


def page(title: str, *body: str) -> str:
    """A whole document, whose policy lets it fetch nothing and run only its own script."""
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("report.css", "report.js"))
    style_hash, script_hash = (b64encode(sha256(text.encode()).digest()).decode() for text in (style, script))
    policy = "default-src 'none'; img-src data:; "
    policy += f"style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'"
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=policy),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("style", Html(style)),
    )
    content = element("body", element("h1", title), *body, element("script", Html(script)))
    return "<!DOCTYPE html>\n" + element("html", head, content, lang="en") + "\n"
