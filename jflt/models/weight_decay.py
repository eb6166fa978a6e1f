"""Decides which parameters weight decay leaves alone.

Decay pulls a parameter towards zero. For a matrix that means a simpler model, but a norm's gain or
the logarithm of a decay rate has no reason to be near zero, so the models' authors exempt them.
"""

from collections.abc import Sequence

from jflt.models.model import Model
from jflt.models.parameters import Spans, layout_of

# Flax has no way to mark a parameter, so the authors of state-space models exempt theirs by name.
_OF_A_RECURRENCE = {
    *("A_log", "log_A_real", "A_imag", "log_dt"),  # Mamba and S4D
    *("Lambda_re", "Lambda_im", "log_step"),  # S5
    *("nu_log", "theta_log", "gamma_log", "B_re", "B_im"),  # the LRU
}


def exempt_from_decay(model: Model) -> set[str]:
    """Names the parameters that AdamW must not decay.

    Args:
        model: A built-in model, or the adapter of a custom one.

    Returns:
        Names as in the model's layout. For a one-layer LSTM they are `layer0/hidden_bias`,
        `layer0/input/bias` and `readout/bias`.
    """
    shapes = layout_of(model).shapes
    by_rule = {name for name, shape in shapes.items() if _is_exempt(name, shape)}
    return by_rule | model.marked_no_decay(list(shapes))


def decayed_spans(model: Model) -> Spans:
    """Gives the (start, stop) ranges of the flat parameters that AdamW decays."""
    layout, exempt = layout_of(model), exempt_from_decay(model)
    return layout.spans(name for name in layout.shapes if name not in exempt)


def _is_exempt(name: str, shape: Sequence[int]) -> bool:
    """Says whether a parameter is a bias, a gain, a vector, or a rate of a recurrence."""
    last = name.rpartition("/")[2]
    # Biases and gains can have several axes, as in Flax's attention or under `nn.scan`.
    if "bias" in last.split("_") or last == "scale" or last in _OF_A_RECURRENCE:
        return True
    # A shape such as [1, 1, width] is a vector that was made ready to broadcast.
    is_padded_vector = len(shape) > 2 and sum(size > 1 for size in shape) < 2
    return len(shape) < 2 or (is_padded_vector and last not in ("kernel", "weight", "embed"))
