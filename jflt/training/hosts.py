"""Finds this host's place in a job of several.

Members exchange nothing, so hosts do not connect: each keeps all the devices that it can see, and
one that dies takes no other with it. Only the hosts of a TPU slice must join, to start at all.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import jax

from jflt._base import parsing
from jflt._base.errors import UsageError

_WEEK = 7 * 24 * 3600  # A host that finishes first waits this long for the others.
# Open MPI, then MPICH and its kin, then `srun`, whose variables the other two may inherit.
_RANKS = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
}


@contextlib.contextmanager
def place_in_job(hosts: Any = None, host_index: Any = None) -> Iterator[tuple[int, int]]:
    """Gives this host's number, and the number of hosts."""
    if (hosts is None) != (host_index is None):
        raise UsageError("give --hosts and --host_index together.")
    launched = [own for own in _RANKS.items() if os.environ.keys() >= set(own)]
    if hosts is None and launched:
        host_index, hosts = (os.environ[name] for name in launched[0])
    if hosts is None:
        with _joined():
            yield jax.process_index(), jax.process_count()
    else:
        count = parsing.integer("hosts", hosts)
        yield parsing.integer("host_index", host_index, 0, count - 1), count


@contextlib.contextmanager
def _joined() -> Iterator[None]:
    # No array ever crosses hosts, so the CPU's collectives need no sockets of their own.
    jax.config.update("jax_cpu_collectives_implementation", None)
    # JAX's own handler would swallow SIGTERM, which must save and end the sweep.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(shutdown_timeout_seconds=_WEEK)
    except (RuntimeError, ValueError) as error:
        raise UsageError(
            f"cannot join the other hosts ({error}); give --hosts and --host_index."
        ) from error
    yield
    jax.distributed.shutdown()
