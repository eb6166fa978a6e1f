"""The recurrence's kernel on other instruction sets and under the sanitizers. See driver.cc."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from jflt._base.native.build import SHARED_HEADERS
from jflt.ops.kernel import LIBRARY

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# Each build has a compiler with its flags, and the emulator that runs the result, if any.
BUILDS = {
    "plain": ("g++ -O1", None),
    "sanitizers": (f"g++ -O0 -march=native {SANITIZERS}", None),
    # The compiler splits the vectors of AVX-512, so that their code runs on any x86 processor.
    "sixteen-lanes": ("g++ -O0 -D__AVX512F__ -Wno-psabi", None),
    "arm": ("aarch64-linux-gnu-g++ -O2 -static", "qemu-aarch64"),
}
DRIVERS = {"recurrence.cc": "driver.cc", "layers.cc": "layers_driver.cc"}


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("unit", DRIVERS)
def test_values_and_gradients_agree_with_a_loop_in_double_precision(unit, build, tmp_path):
    compiler, emulator = BUILDS[build][0].split(), list(filter(None, BUILDS[build][1:]))
    if platform.system() != "Linux" or not all(map(shutil.which, [compiler[0], *emulator])):
        pytest.skip(f"needs Linux with {' and '.join([compiler[0], *emulator])}")
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-ffp-contract=fast"]
    includes = [f"-I{LIBRARY.sources}", f"-I{SHARED_HEADERS}"]
    sources = [LIBRARY.sources / unit, Path(__file__).with_name(DRIVERS[unit])]
    subprocess.run([*compiler, *flags, *includes, *sources, "-o", tmp_path / "driver"], check=True)
    subprocess.run([*emulator, tmp_path / "driver"], check=True)
