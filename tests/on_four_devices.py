"""Runs a sweep, and prints what its training compiled, dispatched and moved to and from the host.

`test_ensembles` starts it in a process with four CPU devices.
"""

import collections
import json
import sys
from unittest import mock

import jax
from jax._src.array import ArrayImpl

import jflt
from jflt._base.compilation import Program
from jflt.training.loop import Trainer

compiled, segments = collections.Counter(), []
advance, call, put, fetch = Trainer.advance, Program.__call__, jax.device_put, ArrayImpl._value.fget


def on_event(event, seconds, fun_name="", **_):
    if event.endswith("backend_compile_duration"):
        compiled[fun_name.removeprefix("jit(").removesuffix(")")] += 1


def watched_advance(trainer, group, cores):
    segments.append({"members": len(group.slots), "calls": [], "sent": [], "fetched": []})
    # The first segment draws the initial weights. After it, every transfer must be asked for.
    with jax.transfer_guard("disallow" if group.weights else "allow"):
        (moved,) = advance(trainer, group, cores)
    segments[-1]["devices"] = len(moved.weights.selected.devices())
    return [moved]


def note(kind, values):
    if segments:
        segments[-1][kind] += values


def watched_call(program, *arguments):
    note("calls", [program.jitted.__name__])
    return call(program, *arguments)


def watched_put(tree, *where):
    note("sent", [leaf.shape for leaf in jax.tree.leaves(tree) if not isinstance(leaf, jax.Array)])
    return put(tree, *where)


def watched_fetch(array):
    note("fetched", [array.shape])
    return fetch(array)


if __name__ == "__main__":
    jax.monitoring.register_event_duration_secs_listener(on_event)
    with (
        mock.patch.object(Trainer, "advance", watched_advance),
        mock.patch.object(Program, "__call__", watched_call),
        mock.patch.object(jax, "device_put", watched_put),
        mock.patch.object(ArrayImpl, "_value", property(watched_fetch)),
        mock.patch("jflt.runs.job.SAVE_SECONDS", 1e9),
    ):
        jflt.sweep(**json.loads(sys.argv[1]))
    print(json.dumps({"compiled": compiled, "segments": segments}))
