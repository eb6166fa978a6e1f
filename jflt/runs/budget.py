"""Finds the width at which a model comes nearest to a number of parameters."""

import bisect
import functools
import logging
from collections.abc import Callable

from jflt._base.errors import ImpossibleConfigError
from jflt.models.spec import BoundModel, Shape

_NEAR = 0.25  # A count that is off by more than this share gets a notice.


def nearest_width(wanted: int, shape: Shape, bind: Callable[[int], BoundModel]) -> int:
    """`bind` gives the model at a width. Only widths that suit its heads are tried."""
    from jflt.models.parameters import layout_of

    model = bind(1)
    if "d_model" in model.spec.fixed:
        raise ImpossibleConfigError(f"{model.spec} has no field d_model for --params to set.")
    step = model.heads

    @functools.cache
    def count(multiple: int) -> int:
        """A width that is too narrow for the model counts as nothing."""
        bound = bind(multiple * step)
        try:
            bound.spec.check_sizes(bound.pos, bound.d_model, bound.heads)
        except ImpossibleConfigError:
            return 0
        return layout_of(bound.build(shape)).size

    top = 2
    while count(top) < wanted:
        if count(top) and count(2 * top) <= count(top):
            raise ImpossibleConfigError(f"{model.spec} does not grow with d_model; drop --params.")
        top *= 2
    above = bisect.bisect_left(range(top + 1), wanted, lo=top // 2, key=count)
    possible = (multiple for multiple in (above - 1, above) if multiple and count(multiple))
    nearest = min(possible, key=lambda multiple: abs(count(multiple) - wanted))
    if abs(count(nearest) - wanted) > _NEAR * wanted:
        logging.getLogger("jflt").warning(
            "The nearest that %s comes to %s parameters is %s, at width %d.",
            *(model.spec, f"{wanted:,}", f"{count(nearest):,}", nearest * step),
        )
    return nearest * step
