"""Architectures from `transformers`, against the library's own models with the same weights."""

import json

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jflt
from tests.building import experiment

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SMALL = {"train_size": 32, "test_size": 8, "train_lengths": "2-8", "bins": "2-8"}
FILE = {
    "model_type": "llama",
    "hidden_size": 16,
    "intermediate_size": 20,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 4,
    "rope_theta": 50.0,
    "vocab_size": 32_000,
    "pad_token_id": 0,
}
NAMING_CODE = {
    "auto_map": {"AutoModelForCausalLM": "payload.Model", "AutoConfig": "payload.Config"},
    "attn_implementation": "someone/kernel",
    "_attn_implementation": "someone/kernel",
}


def settings_of(model, **settings):
    module = experiment("dyck-1", model=model, **SMALL, **settings).module()
    return json.loads(dict(module.arguments)["settings"])


@pytest.mark.parametrize("kind", ["gpt2", "llama", "qwen2", "qwen3", "gpt-neox", "mamba"])
def test_an_architecture_passes_the_checks_at_a_small_size(kind):
    engine = experiment("dyck-1", model=f"hf:{kind}", layers=2, **SMALL).engine()
    assert engine.name == "torch" and 3_000 < engine.parameters < 12_000


def test_a_run_from_a_file_is_the_librarys_model_and_opens_without_the_file(tmp_path):
    path, out = tmp_path / "config.json", tmp_path / "run"
    path.write_text(json.dumps(FILE | NAMING_CODE))
    for folder in (tmp_path, out):
        if folder is out:
            jflt.train(jflt.Config("dyck-1", model=f"hf:{path}", epochs=1, out=out, **SMALL))
        (folder / "payload.py").write_text("raise SystemExit('the code was run')")
    path.unlink()
    header = json.loads((out / "config.json").read_text())
    header["model"]["settings"] |= NAMING_CODE
    (out / "config.json").write_text(json.dumps(header))

    run = jflt.restore(out)
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig(**FILE | {"vocab_size": 2}))
    named = flatten_dict(run.params(), sep=".")
    theirs.load_state_dict({name: torch.tensor(array) for name, array in named.items()})
    wanted = theirs(torch.tensor([[0, 0, 1] * 5])).logits[0].sigmoid().detach()
    np.testing.assert_allclose(run.predict(["(()" * 5])[0], wanted, atol=1e-6)


def test_flags_resize_a_file_and_what_follows_from_its_sizes(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(FILE))
    found = settings_of(f"hf:{tmp_path}", d_model=64, heads=8, model_args="hidden_act=relu")
    wanted = {
        "intermediate_size": 80,
        "num_key_value_heads": 4,
        "head_dim": 8,
        "hidden_act": "relu",
    }
    assert found.items() >= wanted.items()


def test_a_budget_skips_the_widths_that_rotary_positions_reject():
    with pytest.raises(jflt.UsageError, match="hf:llama"):
        experiment("dyck-1", model="hf:llama", d_model=10, **SMALL).engine()
    # A width of 10 would have about this many parameters.
    assert experiment("dyck-1", model="hf:llama", params=1_280, **SMALL).config.d_model == 8


def test_a_budget_counts_a_files_table_of_positions_as_far_as_training_reaches(tmp_path):
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"model_type": "gpt2", "n_positions": 1024}))
    sizes = {"params": 1_000, "heads": 2, "layers": 1}
    found = settings_of(f"hf:{path}", **sizes)
    assert found["n_embd"] == settings_of("hf:gpt2", **sizes)["n_embd"] == 8
    assert found["n_positions"] == 1024


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "hf:lama"}, "Did you mean 'llama'"),
        ({"model": "hf:meta-llama/Llama-2-7b"}, "downloads nothing"),
        ({"model": "hf:llama", "model_args": "hidden_size=8"}, "is set by --d_model"),
        ({"model": "hf:llama", "heads": 3}, "must divide"),
    ],
)
def test_a_mistake_is_explained(settings, message):
    with pytest.raises(jflt.UsageError, match=message):
        jflt.Config("dyck-1", **settings)
