"""Fills in the templates of the reports. Whatever they are given stays text."""

from typing import Any

import jinja2

from jflt._base.text import percent, window, with_remarks
from jflt.analysis.verdicts import of_extraction
from jflt.sweeps.aggregate import labels_of
from jflt.sweeps.table import remarks_on


def rendered(template: str, /, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jflt.analysis.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(percent=percent, window=window, labels=labels_of, extraction=of_extraction)
    pages.filters.update(remarks=remarks_on, with_remarks=with_remarks)
    return pages.get_template(template).render(values)
