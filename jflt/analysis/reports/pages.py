"""Fills in the Jinja templates of `templates/`, for `analyze` and for `compare`."""

import base64
from typing import Any

import jinja2
from matplotlib.figure import Figure

from jflt._base.parsing import Record
from jflt._base.text import percent, window
from jflt.analysis.sentences import of_extraction
from jflt.sweeps.table import as_cells, legend_of, readable

_PIXELS_PER_INCH = 110


def embedded_image(figure: Figure, png: bytes) -> Record:
    """Returns what a template needs to show a figure, so that the page loads no other file."""
    width = round(_PIXELS_PER_INCH * figure.get_figwidth())
    return {"data": base64.b64encode(png).decode(), "width": width}


def rendered(template: str, /, **values: Any) -> str:
    """Returns a template's HTML. The values are escaped, so a model's name cannot add markup."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jflt.analysis.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(percent=percent, window=window, extraction=of_extraction)
    pages.filters.update(readable=readable, as_cells=as_cells, legend_of=legend_of)
    return pages.get_template(template).render(values)
