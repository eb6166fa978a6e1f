"""Runs a user's PyTorch module inside JAX's programs, by calling back to the host.

The forward pass keeps its graph under a handle, which the backward pass then takes.
"""

import functools
import itertools
import threading
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array

from jflt.models.options import ModelArgs
from jflt.models.parameters import Layout
from jflt.models.user.adapter import Adapter, by_feature, listed_no_decay

# A pass swaps the module's weights and seeds PyTorch's one generator, so passes take turns.
_turn = threading.Lock()


class _Host:
    """One instance of the module, which serves every member."""

    def __init__(self, module: Any, arguments: ModelArgs) -> None:
        self._build = functools.partial(module, **dict(arguments))
        self.inner = self._built(0)
        trained = {n: p for n, p in self.inner.named_parameters() if p.requires_grad}
        if any(own.dtype != torch.float32 or own.device.type != "cpu" for own in trained.values()):
            raise ValueError("its parameters must be float32, and on the CPU")
        self.layout = Layout.of({name.replace(".", "/"): p.shape for name, p in trained.items()})
        self._names = [name.replace("/", ".") for name in self.layout.shapes]
        self._sizes = [trained[name].numel() for name in self._names]
        self.no_decay = _marked_no_decay(self.inner)
        self._graphs: dict[int, tuple[torch.Tensor, list[torch.Tensor]]] = {}
        self._handles = itertools.count()

    def initial(self, seed: Any) -> np.ndarray:
        named = dict(self._built(int(seed)).named_parameters())
        return torch.cat([named[name].detach().reshape(-1) for name in self._names]).numpy()

    def forward(self, train: bool, *inputs: Any) -> np.ndarray:
        with torch.no_grad():
            return self._pass(train, *inputs)[0].numpy()

    def forward_and_keep(self, train: bool, *inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        handle = next(self._handles) % 2**31
        with torch.enable_grad():
            logits, _ = self._graphs[handle] = self._pass(train, *inputs)
        return logits.detach().numpy(), np.array(handle, np.int32)

    def backward(self, handle: Any, cotangent: Any) -> np.ndarray:
        logits, leaves = self._graphs.pop(int(handle))
        grads = torch.autograd.grad(
            logits, leaves, torch.from_numpy(cotangent), materialize_grads=True
        )
        return torch.cat([own.reshape(-1) for own in grads]).numpy()

    def outputs(self, *inputs: Any) -> dict[str, np.ndarray]:
        """Gives what the direct submodules return, or the first thing that they do."""
        found: dict[str, np.ndarray] = {}

        def keep(name: str, part: Any, given: Any, output: Any) -> None:
            if isinstance(own := output[0] if isinstance(output, tuple) else output, torch.Tensor):
                found[f"{name}/output"] = own.float().numpy().copy()

        with torch.no_grad():
            self._pass(False, *inputs, hook=keep)
        return found

    def _built(self, seed: int) -> torch.nn.Module:
        with _turn, torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return self._build()

    def _pass(
        self, train: bool, flat: Any, tokens: Any, lengths: Any, seed: Any, *, hook: Any = None
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        parts = zip(
            torch.from_numpy(flat).split(self._sizes), self.layout.shapes.values(), strict=True
        )
        leaves = [part.view(shape).requires_grad_() for part, shape in parts]
        weights = dict(zip(self._names, leaves, strict=True))
        inputs = torch.from_numpy(tokens).long(), torch.from_numpy(lengths).long()
        with _turn, torch.random.fork_rng([]):
            torch.default_generator.manual_seed(int(seed))
            children = self.inner.named_children() if hook else ()
            hooks = [own.register_forward_hook(functools.partial(hook, n)) for n, own in children]
            try:
                logits = torch.func.functional_call(
                    self.inner.train(train), weights, inputs, {"train": train}
                )
            finally:
                for own in hooks:
                    own.remove()
        return logits.float(), leaves


def _marked_no_decay(module: torch.nn.Module) -> list[str]:
    """Reads the marks that Mamba, flash-linear-attention and S4 put on their parameters."""
    names = []
    for path, part in module.named_modules():
        names += listed_no_decay(part, [path] if path else [])
    for name, weight in module.named_parameters():
        owner = module.get_submodule(name.rpartition(".")[0])
        if weight.requires_grad and (
            getattr(weight, "_no_weight_decay", False)
            or getattr(weight, "_optim", {}).get("weight_decay") == 0
            or isinstance(owner, torch.nn.LayerNorm | torch.nn.RMSNorm)
        ):
            names.append(name)
    return names


@functools.lru_cache(maxsize=64)
def _host_of(adapter: "TorchAdapter") -> _Host:
    return _Host(adapter.module, adapter.arguments)


def _on_host(function: Any, shapes: Any, *arguments: Any) -> Any:
    """`jax.pure_callback` copies on XLA's own threads, and can wait forever where they are few."""

    def call(_: Any, outputs: Any, *buffers: Any) -> None:
        found = function(*(np.asarray(own).copy() for own in buffers))
        jax.tree.map(lambda out, own: np.copyto(np.asarray(out), own), outputs, found)

    return buffer_callback(call, shapes, vmap_method="sequential")(*map(jnp.asarray, arguments))


def _shaped(arrays: Any) -> Any:
    return jax.tree.map(lambda own: jax.ShapeDtypeStruct(own.shape, np.float32), arrays)


class TorchAdapter(Adapter):
    calls_pytorch: ClassVar[bool] = True

    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        host = _host_of(self.clone(parent=None))
        flat_shape = jax.ShapeDtypeStruct((host.layout.size,), np.float32)
        if self.is_initializing():
            first = _on_host(host.initial, flat_shape, jax.random.bits(self.make_rng("params")))
            for name, tree in host.layout.to_tree(first).items():
                self.put_variable("params", name, tree)
        # A trial pass finds the shape, and lets a mistake surface here with its own message.
        shape = _shaped(host.forward(train, *_trial(host, tokens)))

        @jax.custom_vjp
        def run(*inputs: Array) -> Array:
            return _on_host(functools.partial(host.forward, train), shape, *inputs)

        def forward(*inputs: Array) -> tuple[Array, Array]:
            shapes = shape, jax.ShapeDtypeStruct((), np.int32)
            return _on_host(functools.partial(host.forward_and_keep, train), shapes, *inputs)

        def backward(handle: Array, cotangent: Array) -> tuple[Array | None, ...]:
            return _on_host(host.backward, flat_shape, handle, cotangent), None, None, None

        run.defvjp(forward, backward)
        seed = jax.random.bits(self.make_rng("dropout")) if train else jnp.uint32(0)
        return run(host.layout.to_flat(dict(self.variables["params"])), tokens, lengths, seed)

    @nn.nowrap
    def _listed_no_decay(self) -> list[str]:
        return _host_of(self).no_decay

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        host = _host_of(self)
        inputs = host.layout.to_flat(variables["params"]), tokens, lengths.clip(min=1), 0
        named = _on_host(host.outputs, _shaped(host.outputs(*_trial(host, tokens))), *inputs)
        return by_feature(named, tokens.shape)


def _trial(host: _Host, tokens: Array) -> tuple[Any, ...]:
    rows, time = tokens.shape
    return host.initial(0), np.zeros((rows, time), np.int32), np.full(rows, time), 0
