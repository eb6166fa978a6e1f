"""The fused kernel gives the results of XLA, and withstands extreme weights and bad buffers."""

import dataclasses
import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from jflt.engines.choice import choose_engine
from jflt.models.parameters import layout_of
from tests import kernel_cases
from tests.conftest import finish, start_python

outputs = functools.cache(kernel_cases.outputs)
SOFTMAX = kernel_cases.FIRST_SOFTMAX
# They have each family, each path of attention and each objective.
SOME_SEEDS = [11, 12, 14, 15, 21, 34, 40, 41, 42, 44, 45, 67, SOFTMAX, SOFTMAX + 8]


def assert_close(found, expected):
    for name, value in expected.items():
        assert np.isfinite(value).all()
        tolerance = 2e-5 * float(np.abs(value).max())
        np.testing.assert_allclose(found[name], value, atol=tolerance, rtol=0, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("seed", kernel_cases.SEEDS)
def test_fused_equals_xla(seed):
    assert_close(outputs("fused", seed), outputs("xla", seed))


@pytest.mark.slow
def test_dropout_on_an_input_that_is_a_table_of_tokens_and_positions():
    model, loss, params, batch = kernel_cases.random_case(14)
    assert model.max_length and model.d_model > model.vocabulary + 8  # See embedding.h.
    model = dataclasses.replace(model, dropout=0.2)
    everything = jax.jit(kernel_cases.everything, static_argnums=0)
    found, expected = (
        dict(enumerate(everything(choose_engine(name, model, loss), params, batch)[2:]))
        for name in ("fused", "xla")
    )
    assert_close(found, expected)


@pytest.mark.parametrize("seed", SOME_SEEDS)
def test_a_diverged_member_leaves_nothing_behind(seed):
    model, loss, params, batch = kernel_cases.random_case(seed)
    engine = choose_engine("fused", model, loss)
    compute = jax.jit(lambda params: kernel_cases.everything(engine, params, batch))
    before = jax.device_get(compute(params))
    _, errors, poisoned_loss, _ = compute(params * np.nan)
    assert np.isnan(poisoned_loss)
    np.testing.assert_array_equal(errors[:, 1], batch.weights.sum(axis=1))
    jax.tree.map(np.testing.assert_array_equal, compute(params), before)


@pytest.mark.parametrize("seed", [SOFTMAX, SOFTMAX + 3, SOFTMAX + 11])
def test_no_result_depends_on_the_number_of_cores(seed):
    model, loss, params, batch = kernel_cases.random_case(seed)
    many = jax.tree.map(
        lambda array: np.concatenate([array] * 8), batch
    )  # These fill several packs.
    engine = choose_engine("fused", model, loss)
    alone, shared = (
        jax.jit(functools.partial(kernel_cases.everything, dataclasses.replace(engine, cores=n)))
        for n in (1, 3)
    )
    expected = jax.device_get(alone(params, many))
    for _ in range(10):
        jax.tree.map(np.testing.assert_array_equal, shared(params, many), expected)
    with pytest.raises(Exception, match="outside the columns"):
        jax.block_until_ready(shared(params, many._replace(targets=many.targets + 150)))


def test_dropout_is_left_to_xla_under_another_generator():
    model, loss, _, _ = kernel_cases.random_case(SOFTMAX + 11)
    assert choose_engine("auto", model, loss).name == "fused"
    with jax.default_prng_impl("rbg"):
        assert choose_engine("auto", model, loss).name == "xla"


@pytest.mark.parametrize("seed", SOME_SEEDS)
def test_saturated_weights_stay_finite(seed):
    model, loss, params, batch = kernel_cases.random_case(seed)
    found = kernel_cases.everything(choose_engine("fused", model, loss), 300 * params, batch)
    assert all(np.isfinite(output).all() for output in found)


@pytest.mark.parametrize(
    ("field", "spoil", "message"),
    [
        ("lengths", lambda a: a[1:], "wrong shape for lengths"),
        ("targets", lambda a: a[:, 1:], "wrong shape for targets"),
        ("weights", lambda a: a[..., None], "wrong shape for weights"),
        ("lengths", lambda a: a + 1, "a length lies outside"),
        ("lengths", lambda a: -a, "a length lies outside"),
        ("tokens", lambda a: a + 99, "outside the vocabulary"),
        ("tokens", lambda a: a - 99, "outside the vocabulary"),
    ],
)
def test_bad_buffers_are_refused(field, spoil, message):
    model, loss, params, batch = kernel_cases.random_case(11)
    spoiled = batch._replace(**{field: spoil(getattr(batch, field))})
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(
            choose_engine("fused", model, loss).loss_and_gradient(params, (spoiled,))
        )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: a.astype(np.uint8), "wrong type for targets"),
        (lambda a: a.repeat(2, axis=-1), "wrong shape for targets"),
        (lambda a: a + 150, "outside the columns"),
        (lambda a: a - 150, "outside the columns"),
    ],
)
def test_bad_classes_are_refused(spoil, message):
    model, loss, params, batch = kernel_cases.random_case(SOFTMAX)
    spoiled = batch._replace(targets=spoil(batch.targets))
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(choose_engine("fused", model, loss).errors(params, spoiled))


def test_a_softmax_chooses_the_first_of_equals_and_never_a_nan():
    model, loss, params, batch = kernel_cases.random_case(SOFTMAX)
    errors = jax.jit(choose_engine("fused", model, loss).errors)
    params, layout = np.zeros_like(params), layout_of(model)
    wrong = (batch.weights * (batch.targets[..., 0] != 0)).sum(axis=1)
    np.testing.assert_array_equal(errors(params, batch)[:, 1], wrong)
    params[layout.offsets["readout/kernel"] + 1] = np.nan  # Only the second column is spoiled.
    firsts = batch._replace(targets=np.zeros_like(batch.targets))
    np.testing.assert_array_equal(errors(params, firsts)[:, 1], batch.weights.sum(axis=1))
    assert not errors(params, batch._replace(weights=0 * batch.weights)).any()


def test_short_parameters_and_tables_are_refused():
    model, loss, params, batch = kernel_cases.random_case(14)
    assert model.max_length
    with pytest.raises(Exception, match="outside the parameter vector"):
        jax.block_until_ready(choose_engine("fused", model, loss).errors(params[:-1], batch))
    with pytest.raises(Exception, match="longer than the learned table"):
        jax.block_until_ready(
            choose_engine("fused", dataclasses.replace(model, max_length=1), loss).errors(
                params, batch
            )
        )


@pytest.fixture
def check_build(tmp_path):
    def check(env):
        # The programs call the kernel by name, so those that this process compiled serve any build.
        env |= {
            "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        finish(start_python("-m", "tests.kernel_cases", tmp_path / "outputs.npz", env=env))
        with np.load(tmp_path / "outputs.npz") as found:
            for seed in kernel_cases.SEEDS:
                assert_close(found, outputs("fused", seed))

    return check


def cpu_has(feature):
    return platform.system() == "Linux" and feature in Path("/proc/cpuinfo").read_text().split()


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "-mavx2"])
def test_other_instruction_sets(check_build, flags):
    if flags and not cpu_has("avx2"):
        pytest.skip("this CPU has no AVX2")
    check_build({"JFLT_CXXFLAGS": f"{flags} -Wall -Wextra -Werror"})


@pytest.mark.slow
def test_under_address_and_undefined_behaviour_sanitizers(check_build):
    if platform.system() != "Linux" or not shutil.which("g++"):
        pytest.skip("needs GCC on Linux")
    sanitizers = "-fsanitize=address,undefined -fno-sanitize-recover=all"
    preloaded = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    check_build(
        {
            "CXX": "g++",
            "JFLT_CXXFLAGS": f"-march=native -Og {sanitizers}",
            "LD_PRELOAD": os.pathsep.join(preloaded),
            "ASAN_OPTIONS": "detect_leaks=0",  # Python itself frees little at exit
        }
    )
