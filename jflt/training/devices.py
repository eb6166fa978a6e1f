"""Where members run: this process's cores and devices, and the mesh over them."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jflt._base.resources import memory_capacity, usable_cores
from jflt.engines.engine import Engine

_CPU_GROUP = 8  # on a CPU a wider vmap is no faster, and stopped members still cost their share


@dataclasses.dataclass(frozen=True)
class Placement:
    """Members are sharded over the devices, and each device has all the data."""

    devices: tuple[Any, ...]
    vmapped: bool

    @classmethod
    def for_engine(cls, engine: Engine) -> "Placement":
        if not engine.vmapped:
            return cls(tuple(jax.local_devices(backend="cpu")[:1]), vmapped=False)
        return cls(tuple(jax.local_devices()), vmapped=True)

    def for_members(self, count: int, first: int) -> "Placement":
        """Takes no more devices than members, from the `first` on, so that none computes a copy."""
        chosen = (
            self.devices[(first + n) % len(self.devices)]
            for n in range(min(count, len(self.devices)))
        )
        return dataclasses.replace(self, devices=tuple(sorted(chosen, key=lambda own: own.id)))

    def on_one_device(self) -> "Placement":
        return dataclasses.replace(self, devices=self.devices[:1])

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def runs_groups_at_once(self) -> bool:
        """One small program does not fill a CPU, as it does an accelerator or a mesh."""
        return self.on_cpu and len(self.devices) == 1

    def device_memory(self) -> int:
        limit = (self.devices[0].memory_stats() or {}).get("bytes_limit")
        return limit or memory_capacity() // len(self.devices)

    def room(self) -> float:
        """Gives the bytes that one group's programs may take on a device."""
        return self.device_memory() / 2 / self._groups_at_once

    def group_size(self, members: int, bytes_each: float) -> int:
        """Gives the size of equal groups that hold `members`, as a multiple of the devices."""
        if not self.vmapped:
            return 1
        each_device = max(1, int(self.room() / bytes_each))
        if self.on_cpu:
            each_device = min(each_device, _CPU_GROUP)
        count, sharing = len(self.devices), self._groups_at_once
        rounds = math.ceil(members / (each_device * count * sharing))
        return count * math.ceil(members / (rounds * count * sharing))

    def share(self, tree: Any) -> Any:
        return jax.device_put(tree, self._sharding())

    def stack(self, trees: list[Any], size: int) -> Any:
        """Gives one tree for `size` members, filled up with copies of the last."""
        padded = trees + trees[-1:] * (size - len(trees))
        return self.spread(jax.tree.map(lambda *leaves: np.stack(leaves), *padded))

    def spread(self, stacked: Any) -> Any:
        """Shards a tree by its members. What is there already does not move."""
        return jax.device_put(stacked, self._sharding("members"))

    @property
    def _groups_at_once(self) -> int:
        return usable_cores() if self.runs_groups_at_once else 1

    def _sharding(self, *axes: str) -> Any:
        if len(self.devices) == 1:
            return self.devices[0]
        return NamedSharding(Mesh(np.array(self.devices), ("members",)), PartitionSpec(*axes))
