"""Renders a template as one page that needs no other file and runs no script."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from optimizer.reports import words
from optimizer.reports.html.diff import word_diff

_CODE = re.compile(r"`([^`]+)`|(?<=: )(optimize-description .+)")


def render_page(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def _with_code(sentence: str) -> Markup:
    """Set a sentence's commands apart: those in backticks, and one that closes it."""
    return Markup(_CODE.sub(lambda match: f"<code>{match[1] or match[2]}</code>", str(escape(sentence))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("optimizer.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=words, word_diff=word_diff)
    environment.filters.update(percent=words.percent, span=words.span, with_code=_with_code)
    return environment
