"""Builds self-contained HTML as a tree, so that no string can become markup."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from conformance.reports.text import environment_rows, printable


def tag(name: str, /, *children: Element | str, **attributes: str) -> Element:
    """An element. In the name of an attribute, `_` stands for `-`, and a trailing one is dropped."""
    element = Element(name, {k.rstrip("_").replace("_", "-"): printable(v) for k, v in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element


def definitions(fields: Iterable[tuple[str, Element | str]]) -> Element:
    return tag("dl", *(part for label, text in fields for part in (tag("dt", label), tag("dd", text))))


def environment_section(environment: Mapping[str, Any]) -> Element:
    return tag("footer", tag("h2", "Environment"), definitions(environment_rows(environment)))


def asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def page(title: str, *body: Element, style: str = "", script: str = "") -> str:
    """A document that may load nothing, and may run only `script`."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
    )
    SubElement(head, "style").text = asset("conformance.reports", "page.css") + style
    content = tag("body", *body)
    if script:
        SubElement(content, "script").text = script
    return f"<!doctype html>\n{tostring(tag('html', head, content, lang='en'), 'unicode', method='html')}\n"
