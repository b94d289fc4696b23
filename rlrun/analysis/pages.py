"""Fills in the HTML templates. Whatever a user typed is escaped, so it stays text."""

from collections.abc import Mapping

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render(package: str, template: str, values: Mapping[str, object]) -> str:
    """A template in the package's `templates` folder. It can extend document.html."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("rlrun.analysis")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
