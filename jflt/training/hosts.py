"""Finds this host's place in a job on several machines, among which a sweep divides its points.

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

_WEEK_SECONDS = 7 * 24 * 3600  # A host that finishes first waits this long for the others.
# The environment variables in which launchers give a host's index and the number of hosts: those of
# Open MPI, of MPICH and its kin, and of `srun`. That comes last, as the others may run under it.
_LAUNCHER_VARIABLES = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
}


@contextlib.contextmanager
def place_in_job(hosts: Any = None, host_index: Any = None) -> Iterator[tuple[int, int]]:
    """Yields this host's index, counted from 0, and the number of hosts.

    They are taken from the arguments, or else from the launcher's environment variables, or else
    from `jax.distributed`, which keeps the hosts joined until the `with` block ends.

    Args:
        hosts: The value of `--hosts`, or None.
        host_index: The value of `--host_index`, or None.

    Raises:
        UsageError: If only one of the two is given, or if the hosts cannot be joined.
    """
    if (hosts is None) != (host_index is None):
        raise UsageError("give --hosts and --host_index together.")
    for index_name, count_name in _LAUNCHER_VARIABLES.items():
        if hosts is None and index_name in os.environ and count_name in os.environ:
            host_index, hosts = os.environ[index_name], os.environ[count_name]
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
        jax.distributed.initialize(shutdown_timeout_seconds=_WEEK_SECONDS)
    except (RuntimeError, ValueError) as error:
        raise UsageError(
            f"cannot join the other hosts ({error}). Give --hosts and --host_index."
        ) from error
    yield
    jax.distributed.shutdown()
