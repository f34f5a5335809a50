"""A finished page or animation, and the templates that pages are made from."""

import base64
import functools
from typing import Any

import attrs
import jinja2

from rlsim.contract.scene import COLOURS


@attrs.frozen
class Page:
    """The bytes of an HTML page or a GIF. A notebook shows it."""

    content: bytes = attrs.field(repr=False)
    media_type: str = "text/html"

    def _repr_html_(self) -> str:
        if self.media_type != "text/html":
            return f'<img alt="An episode" src="{data_address(self.content, self.media_type)}">'
        return fill("framed.html", page=self.content.decode())


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__name__.rpartition(".")[0], "web")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)


def fill(template: str, **values: Any) -> str:
    """Every value is escaped, unless the template marks it as safe."""
    text = _templates().get_template(template).render(colours=COLOURS, **values)
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode
