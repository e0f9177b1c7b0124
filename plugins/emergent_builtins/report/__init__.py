"""The built-in report sections, and the Jinja environment that renders their templates."""

import re
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup

_LOADER = ChoiceLoader([PackageLoader(__name__, "templates"), PackageLoader(__name__, "static")])
_ENVIRONMENT = Environment(loader=_LOADER, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def _insert_word_breaks(name: str) -> Markup:
    """Escape ``name``, and allow a line break after its dots and underscores, so that it fits a narrow page."""
    return Markup("<wbr/>").join(re.split(r"(?<=[A-Za-z][._])", name))


_ENVIRONMENT.filters["insert_word_breaks"] = _insert_word_breaks


def render_template(template_name: str, **context: Any) -> str:
    """Render a file of ``templates/`` with the variables ``context``. All values are HTML-escaped."""
    return _ENVIRONMENT.get_template(template_name).render(context)


def format_error(error: Exception) -> str:
    """Return the message of ``error`` without the directories of its paths, which a shared page must not reveal."""
    return re.sub(r"/\S*/", "", str(error))
