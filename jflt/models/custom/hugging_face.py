"""The spec of an architecture from Hugging Face's `transformers`, given as `--model=hf:...`.

`hf:llama` names a model type, and `hf:PATH/config.json` a file that has one with its settings.
Either is built with fresh weights at the sizes that the flags ask for, and then runs like any other
PyTorch module. Nothing is downloaded, and only the code of the installed library runs.

A run folder keeps the file's settings, so it opens without the file. Only building the model or
reading a new name imports `transformers`.
"""

import dataclasses
import hashlib
import inspect
import itertools
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jflt._base.errors import ImpossibleConfigError, UsageError, choose, suggestion
from jflt._base.resources import require_memory
from jflt.models.custom.calling import Hints
from jflt.models.custom.spec import option_value
from jflt.models.options import ModelArgs, Option
from jflt.models.spec import BoundModel, ModelSpec, Shape
from jflt.tasks.rows import Visibility

if TYPE_CHECKING:
    from jflt.models.custom.adapter import Adapter

PREFIX = "hf:"
_FORMAT = 1  # This is the version of what `stored` writes.
_LARGEST_FILE = 1_000_000

# These are the names that the library's configurations have for jflt's sizes.
_SIZE_NAMES = {
    "d_model": ("hidden_size", "n_embd", "d_model", "n_embed"),
    "heads": ("num_attention_heads", "n_head", "num_heads", "n_heads"),
    "layers": ("num_hidden_layers", "n_layer", "num_layers", "n_layers"),
    "d_ffn": ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"),
    "max_length": ("max_position_embeddings", "n_positions"),
}
# These widths keep their ratio to `d_model`.
_FURTHER_WIDTHS = (
    *("moe_intermediate_size", "shared_expert_intermediate_size", "word_embed_proj_dim"),
    *("attention_hidden_size", "time_step_rank"),
)
# The task decides these. Token 0 is a symbol, and the columns are not tokens, so nothing is tied.
_FOR_ANY_TASK = {
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id")),
    **dict.fromkeys(("tie_word_embeddings", "use_cache"), False),
    "is_decoder": True,
}
# These say which code to load and how, or what to return. They are no part of an architecture.
_IGNORED = (
    *("auto_map", "custom_pipelines", "quantization_config", "architectures", "model_type"),
    *("dtype", "torch_dtype", "transformers_version", "return_dict", "id2label", "label2id"),
    *("output_attentions", "output_hidden_states", "vocab_size", *_FOR_ANY_TASK),
)


@dataclasses.dataclass(frozen=True)
class HuggingFaceModel(ModelSpec):
    """The spec of a causal language model of `transformers`.

    Attributes:
        name: The value of `--model`.
        model_type: The library's name for the architecture.
        settings: What the configuration file says, as JSON. It is `{}` if there was no file.
        defaults: The library's default for each of the architecture's settings, as JSON.
    """

    name: str = dataclasses.field(compare=False)
    model_type: str
    settings: str
    defaults: str = dataclasses.field(compare=False, repr=False)

    @classmethod
    def named(cls, name: str) -> "HuggingFaceModel":
        """Reads `hf:TYPE`, `hf:PATH/config.json` or `hf:PATH`.

        Raises:
            UsageError: The library is missing or lacks that architecture, or the file is malformed.
        """
        given = name.removeprefix(PREFIX)
        if "/" in given or os.sep in given or given.endswith(".json"):
            found = _read(Path(given).expanduser())
            model_type = _known_type(found["model_type"])
        else:
            found, model_type = {}, _known_type(given)
            name = PREFIX + model_type
        settings = json.dumps(_of_the_architecture(found), sort_keys=True)
        return cls(name, model_type, settings, json.dumps(_defaults_of(model_type), default=str))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "HuggingFaceModel":
        """Reads what `stored` has written, without the library or the file."""
        if stored["hugging_face"] != _FORMAT:
            raise UsageError("this run's model was stored by a later release. Upgrade jflt.")
        settings = json.dumps(stored["settings"], sort_keys=True)
        return cls(stored["name"], stored["model_type"], settings, json.dumps(stored["defaults"]))

    @property
    def stored(self) -> dict[str, Any]:
        return {
            "hugging_face": _FORMAT,
            "name": self.name,
            "model_type": self.model_type,
            "settings": json.loads(self.settings),
            "defaults": json.loads(self.defaults),
        }

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        digest = hashlib.sha256(self.settings.encode()).hexdigest()[:12]
        return PREFIX + self.model_type + ("" if self.settings == "{}" else f"#{digest}")

    @property
    def setting(self) -> "HuggingFaceModel":
        return self

    @property
    def fixed(self) -> Mapping[str, Any]:  # type: ignore[override]
        ignored = {"heads": 1, "d_ffn": None}
        return {"pos": "none"} | {name: ignored[name] for name in ignored if not self._key(name)}

    @property
    def option_names(self) -> tuple[str, ...]:
        return tuple(json.loads(self.defaults) | json.loads(self.settings))

    def defaults_in(self, given: Any) -> dict[str, int]:
        """A file brings its sizes. Those of a model type are far too large to be defaults."""
        settings = json.loads(self.settings)
        sizes = {name: settings.get(self._key(name)) for name in ("d_model", "heads", "layers")}
        return {name: size for name, size in sizes.items() if type(size) is int}

    def default_ffn_width(self, d_model: int) -> int | None:
        """Keeps the ratio to the width that the file or the library has, or leaves it to these."""
        width = self._original("d_ffn")
        return max(1, round(width * d_model / self._original("d_model"))) if width else None

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:
        if self._key("heads") and d_model % heads:
            raise ImpossibleConfigError(f"--heads={heads} must divide --d_model={d_model}.")

    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        named = {
            choose(f"option of {self.name}", name, self.option_names): value for name, value in args
        }
        for size in ("d_model", "heads", "layers", "d_ffn"):
            if self._key(size) in named:
                raise UsageError(
                    f"{self._key(size)} is set by --{size}. Remove it from --model_args."
                )
        return tuple((name, option_value(name, named[name])) for name in sorted(named))

    def build(self, shape: Shape, bound: BoundModel) -> "Adapter":
        _library()
        from jflt.models.custom.pytorch.adapter import TorchAdapter

        # The model is built to count its parameters, so an absurd size is refused before that.
        weights = bound.layers * bound.d_model * (4 * bound.d_model + 3 * (bound.d_ffn or 0))
        require_memory(f"training {self.name} with {bound.summary}", 6 * 4 * weights)
        settings, longest = self._resized(bound), shape.lengths.longest
        limit, length_key = 0, self._key("max_length")
        if length_key:
            # Rotary positions go on for ever, whereas a table needs a row for each position.
            known = json.loads(self.defaults) | settings
            is_rotary = any(key.startswith("rope_") for key in known)
            settings[length_key] = max(
                (known if is_rotary else settings).get(length_key) or 0, longest
            )
            limit = 0 if is_rotary else dict(bound.args).get(length_key, settings[length_key])
        if 0 < limit < longest:
            raise UsageError(
                f"{length_key} is {limit}, and the longest bin needs {longest}. Raise it, or give "
                "shorter --bins."
            )
        settings |= dict(bound.args)
        if length_key and limit and shape.cuts_table:
            settings[length_key] = limit = longest
        arguments = {
            "columns": shape.columns,
            "model_type": self.model_type,
            "settings": json.dumps(settings, sort_keys=True),
            "vocabulary": shape.vocabulary,
        }
        return TorchAdapter(
            vocabulary=shape.vocabulary,
            columns=shape.columns,
            max_length=limit,
            module=causal_language_model,
            arguments=tuple(arguments.items()),
            label=self.name,
            fingerprint=self.fingerprint,
            longest_bin=longest,
            hints=Hints(shape.vocabulary, knows_columns=True, needs=shape.needs),
        )

    def verify(self, shape: Shape, bound: BoundModel, needs: Visibility) -> None:
        from jflt.models.custom.checks import check_model

        check_model(self.build(shape, bound), shape, needs)

    def _key(self, size: str) -> str | None:
        """Gives this architecture's name for one of jflt's sizes, or None if it lacks that size."""
        defaults = json.loads(self.defaults)
        return next((key for key in _SIZE_NAMES[size] if key in defaults), None)

    def _original(self, size: str) -> Any:
        """Gives a size as the file has it, or else as the library does."""
        return (json.loads(self.defaults) | json.loads(self.settings)).get(self._key(size))

    def _resized(self, bound: BoundModel) -> dict[str, Any]:
        """Returns the file's settings with the sizes that were asked for, and those that follow."""
        settings = json.loads(self.settings)
        old = json.loads(self.defaults) | settings
        has_file, width, heads = bool(settings), bound.d_model, bound.heads
        old_width, old_heads = self._original("d_model"), self._original("heads")
        settings |= {
            key: size
            for name, size in bound.sizes.items()
            if name != "pos" and (key := self._key(name))
        }
        for key in _FURTHER_WIDTHS:
            if type(old.get(key)) is int:
                settings[key] = math.ceil(old[key] * width / old_width)
        if not self._key("d_ffn"):
            settings.pop("intermediate_size", None)  # Mamba's files list what it works out itself.

        if old_heads and not (has_file and (width, heads) == (old_width, old_heads)):
            head_width = width * old.get("expand", 1) // heads
            for key in ("head_dim", "query_pre_attn_scalar", "rotary_dim"):
                if old.get(key):
                    settings[key] = head_width
            for key in ("num_key_value_heads", "num_kv_heads", "n_groups"):
                # A file's heads go on sharing keys, as far as their number allows.
                if old.get(key):
                    sharing = max(1, old_heads // old[key]) if has_file else 1
                    settings[key] = heads // math.gcd(heads, sharing)

        def for_each_layer(pattern: list[Any]) -> list[Any]:
            return list(itertools.islice(itertools.cycle(pattern), bound.layers))

        if bound.layers != self._original("layers"):
            if old.get("layer_types"):
                settings["layer_types"] = for_each_layer(old["layer_types"])
            if "attention_types" in old:  # GPT-Neo has patterns, each with a number of repeats.
                pattern = (
                    old["attention_types"][0][0] if old["attention_types"] else ["global", "local"]
                )
                settings["attention_types"] = [[for_each_layer(pattern), 1]]
        return settings


def causal_language_model(model_type: str, settings: str, vocabulary: int, columns: int) -> Any:
    """Builds the PyTorch module, with fresh weights and an output layer for the task's columns.

    The settings may come from a run folder, so whatever could name code is dropped here again.
    """
    import torch

    library, model_type = _library(), _known_type(model_type)
    kind = library.CONFIG_MAPPING[model_type]
    values = _of_the_architecture(json.loads(settings)) | _FOR_ANY_TASK
    config = kind(**values, vocab_size=vocabulary)
    model = library.MODEL_FOR_CAUSAL_LM_MAPPING[kind](config)
    old = model.get_output_embeddings()
    head = torch.nn.Linear(old.in_features, columns, bias=old.bias is not None)
    torch.nn.init.normal_(head.weight, std=getattr(config, "initializer_range", None) or 0.02)
    model.set_output_embeddings(head)
    return model


def _library() -> Any:
    os.environ.setdefault("USE_HUB_KERNELS", "NO")  # Some models would download their kernels.
    try:
        import torch  # noqa: F401 (without it, the library has no models)
        import transformers
    except ImportError as error:
        raise UsageError(
            f"--model={PREFIX}... needs {error.name}. Install it with: pip install 'jflt[hf]'"
        ) from error
    return transformers


def _known_type(given: Any) -> str:
    """Returns the model type that a name means, which must be a causal language model."""
    library = _library()
    types = library.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    def plain(name: Any) -> str:
        return str(name).lower().replace("-", "").replace("_", "")

    found = next((name for name in types if plain(name) == plain(given)), None)
    if found is None:
        raise UsageError(
            f"transformers {library.__version__} has no causal language model of the type "
            f"{given!r}, and jflt never downloads a model or runs its remote code."
            f"{suggestion(str(given), types)} Give a type such as hf:gpt2, hf:llama, hf:qwen3, "
            "hf:gpt_neox or hf:mamba, or a file as hf:PATH/config.json."
        )
    if library.CONFIG_MAPPING[found].sub_configs:
        raise UsageError(
            f"{found} is made of several models, which jflt cannot resize. Give the type of its "
            "text model, or wrap it in a PyTorch module of your own."
        )
    if not set(_SIZE_NAMES["d_model"]) & set(_defaults_of(found)):
        raise UsageError(
            f"jflt finds no width in {found}. Wrap it in a PyTorch module of your own."
        )
    return found


def _defaults_of(model_type: str) -> dict[str, Any]:
    """Lists the settings that an architecture's configuration takes, with their defaults."""
    kind = _library().CONFIG_MAPPING[model_type]
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    found = {each.name: each.default for each in parameters if each.default is not each.empty}
    return _of_the_architecture(found)


def _of_the_architecture(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the settings that the task decides, and any that could make the library load code."""
    return {
        key: value
        for key, value in settings.items()
        if key not in _IGNORED and not key.startswith("_") and "implementation" not in key
    }


def _read(path: Path) -> dict[str, Any]:
    """Reads a configuration file, or the `config.json` in a folder."""
    path = path / "config.json" if path.is_dir() else path
    try:
        with path.open("rb") as file:
            found = json.loads(file.read(_LARGEST_FILE))
    except OSError as error:
        raise UsageError(
            f"cannot read {path} ({error.strerror}). jflt downloads nothing, so give a local file "
            "as hf:PATH/config.json, or a model type such as hf:llama."
        ) from error
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or not isinstance(found.get("model_type"), str):
        raise UsageError(
            f"{path} is not a configuration of transformers. It must be a JSON object of under "
            '1 MB with a "model_type", such as "llama".'
        )
    for key in itertools.chain(*_SIZE_NAMES.values()):
        if found.get(key) is not None and (type(found[key]) is not int or found[key] < 1):
            raise UsageError(f"{path}: {key} is {found[key]!r:.40}. Make it a positive integer.")
    return found
