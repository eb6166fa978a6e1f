"""One short pass through each library that jflt depends on.

`make test-bounds` runs this with the lowest and the newest versions that pyproject.toml allows.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import jflt
from tests import foreign_nnx
from tests.conftest import TINY, TINY_FLAGS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "engine"), [("transformer", "fused"), (foreign_nnx.Mean, "xla")], ids=["fused", "nnx"]
)
def test_a_restored_run_predicts_as_it_did(tmp_path, model, engine):
    run = jflt.train(jflt.Config(**TINY, model=model, engine=engine, out=tmp_path))
    restored = jflt.restore(tmp_path, model=model if engine == "xla" else None)
    (outputs,) = restored.predict(["0110"])
    assert np.isfinite(outputs).all()
    np.testing.assert_array_equal(outputs, run.predict(["0110"])[0])


@pytest.mark.slow
def test_a_sweep_is_tabulated_proved_and_reported(cli):
    def document(*arguments):
        status, out, err = cli(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    document("sweep", *TINY_FLAGS, "--model=rnn,lstm", "--out=sweep")
    assert "lstm" in str(document("table", "--run=sweep"))
    (run,) = Path("sweep").glob("*-rnn-*")
    # Three epochs are too few to learn parity.
    assert "refuted" in str(document("prove", f"--run={run}"))
    document("extract", f"--run={run}")
    document("analyze", f"--run={run}", "--out=report")
    assert Path("report/report.html").exists()
