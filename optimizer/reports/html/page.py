"""Renders a template as one page that needs no other file and runs no script."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from optimizer.reports import words
from optimizer.reports.html.diff import word_diff


def render_page(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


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
    environment.filters.update(percent=words.percent, span=words.span)
    return environment
