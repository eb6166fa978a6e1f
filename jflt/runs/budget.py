"""`--params`: finds the width at which a model comes nearest to a number of parameters.

This lets architectures be compared at equal size. `resolve` calls it once the task is known, since
the embedding and the readout count too.
"""

import bisect
import functools
import logging
from collections.abc import Callable

from jflt._base.errors import ImpossibleConfigError
from jflt.models.spec import BoundModel, Shape

_NEAR = 0.25  # A count that is off by more than this share gets a notice.


def nearest_width(wanted: int, shape: Shape, model_of_width: Callable[[int], BoundModel]) -> int:
    """Doubles the width until the model is large enough, and then bisects.

    Args:
        wanted: The number of parameters.
        shape: What the task decides about the model.
        model_of_width: Returns the model with this `d_model`.

    Returns:
        The best width among the multiples of the model's number of heads.

    Raises:
        ImpossibleConfigError: The model has no width, or its size does not grow with it.
    """
    from jflt.models.parameters import layout_of  # It loads JAX, which `--help` must not.

    narrowest = model_of_width(1)
    spec, heads = narrowest.spec, narrowest.heads
    if "d_model" in spec.fixed:
        raise ImpossibleConfigError(f"{spec} has no field d_model for --params to set.")

    @functools.cache
    def count(per_head: int) -> int:
        """Counts the parameters at this width for each head, or gives 0 if that is too narrow."""
        model = model_of_width(per_head * heads)
        try:
            model.spec.check_sizes(model.pos, model.d_model, model.heads)
        except ImpossibleConfigError:
            return 0
        return layout_of(model.build(shape)).size

    top = 2
    while count(top) < wanted:
        if count(top) and count(2 * top) <= count(top):
            raise ImpossibleConfigError(f"{spec} does not grow with d_model; drop --params.")
        top *= 2
    above = bisect.bisect_left(range(top + 1), wanted, lo=top // 2, key=count)
    candidates = [per_head for per_head in (above - 1, above) if per_head and count(per_head)]
    nearest = min(candidates, key=lambda per_head: abs(count(per_head) - wanted))
    if abs(count(nearest) - wanted) > _NEAR * wanted:
        logging.getLogger("jflt").warning(
            f"The nearest that {spec} comes to {wanted:,} parameters is {count(nearest):,}, "
            f"at width {nearest * heads}."
        )
    return nearest * heads
