"""Restores, extends, tabulates and analyses each stored folder under a path, and names it."""

import dataclasses
import json
import sys
from pathlib import Path

import flax

import jflt
from jflt.runs.identity import identity
from jflt.runs.storage.folder import RunFolder


def own_model(header):
    if "model" not in header:
        return None
    space = {"__name__": "__main__"}
    exec("import flax.linen as nn, jax.numpy as jnp\n" + header["model"]["source"], space)
    return space[header["model"]["name"].partition(":")[2]]


def extend(run, header):
    if identity(run.experiment) != RunFolder(run.folder).header().identity:
        then = header["versions"]["python"][:4], header["versions"]["flax"]
        assert "model" in header and then != (sys.version[:4], flax.__version__)
        return  # Under another Python or Flax, a user's module is another model.
    longer = jflt.train(dataclasses.replace(run.config, epochs=run.config.epochs + 1))
    for old, new in zip(run.result["members"], longer.result["members"], strict=True):
        assert new["train_loss"][:-1] == old["train_loss"]


def check(folder):
    before = jflt.table(folder, by="lang,new_recipe,new_model")
    assert before and all(row["new_recipe"] is None for row in before)
    for path in folder.rglob("config.json"):
        header = json.loads(path.read_text())
        run = jflt.restore(path.parent, model=own_model(header))
        assert (
            run.result["members"]
            == json.loads(path.with_name("result.json").read_text())["members"]
        )
        if run.config.task != "classify":
            assert jflt.analyze(run, out=folder.parent.parent / "report")["length_curve"]
        assert run.evaluate()
        extend(run, header)
    assert len(jflt.table(folder)) == len(before)


if __name__ == "__main__":
    print(jflt.Config("parity").new_data)
    Path("d.csv").write_text("0011,1\n010,0\n1010,1\n0001,0\n110,1\n")  # One run was trained on it.
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        check(folder)
        print(folder.name)
    assert jflt.analyze(sys.argv[1])["rows"] and jflt.analyze(Path(sys.argv[1], "sweep"))["rows"]
