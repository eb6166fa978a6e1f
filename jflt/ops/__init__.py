"""The sequence operators that models share. They are public, as `jflt.ops`.

    recurrence.py  `linear_recurrence`, which checks its arguments
    naive.py       the recurrence as a loop over positions, which is its definition
    chunked.py     the same in matrix products, for GPUs, TPUs and machines without a compiler
    triangular.py  the inverse of a triangular matrix, for that form and for PaTH's attention
    layers.py      the short convolution and the norm, which only jflt's own models call
    kernel.py      calls the C++ kernel in src/, for CPUs
    dispatch.py    chooses the kernel or plain JAX, by the platform of the program

In src/, `steps.h` has the recurrence's arithmetic, `recurrence.cc` the loops around it, and
`lanes.h` the layout of its vectors. `layers.cc` has the two layers, and `bindings.cc` is the way
in from XLA.
"""

from jflt.ops.recurrence import linear_recurrence

__all__ = ["linear_recurrence"]
