"""Compiles the kernel on first use, for this CPU and this jaxlib, into the user's cache."""

import concurrent.futures
import hashlib
import logging
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock
import jax
import jaxlib

from jflt._base.files import cache_folder
from jflt._base.resources import usable_cores

SOURCES = Path(__file__).parent / "src"
_COMMON_FLAGS = (
    "-std=c++17",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=fast",
    "-fno-math-errno",
)
# This is as fast as -O3, which takes longer to build.
_OPTIMIZED = ("-O2", "-ftree-vectorize")
# The slowest to compile come first, so that the cores finish together.
_UNITS = {
    "transformer.cc": _OPTIMIZED,
    "bindings.cc": ("-O1",),  # XLA's header is slow to optimise.
    **dict.fromkeys(("recurrent.cc", "products.cc", "kernel.cc", "pack.cc", "team.cc"), _OPTIMIZED),
}

_log = logging.getLogger("jflt")


class BuildError(RuntimeError):
    """There is no compiler, or it failed."""


def library() -> Path:
    """Gives the shared library, built now unless the cache has it whole. Processes may race."""
    compiler = _compiler()
    try:
        path = cache_folder() / f"kernel-{_fingerprint(compiler)}.so"
        if not _is_whole(path):
            with filelock.FileLock(path.with_suffix(".lock")):
                if not _is_whole(path):
                    why = (
                        "the stored one is damaged" if _seal(path).exists() else "this happens once"
                    )
                    _log.info("Building the fused kernel; %s.", why)
                    _build(compiler, path)
    except OSError as error:
        raise BuildError(str(error)) from error
    return path


def _is_whole(path: Path) -> bool:
    """Loading a library that was cut short kills the process, so its digest is checked first."""
    try:
        return _seal(path).read_bytes() == _digest(path)
    except FileNotFoundError:
        return False


def _seal(path: Path) -> Path:
    return path.with_suffix(".sha256")


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _compiler() -> list[str]:
    """Gives the command, with its flags for this CPU or those in JFLT_CXXFLAGS."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    candidates = [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]
    command = next((c for c in candidates if shutil.which(c[0])), None)
    if command is None:
        raise BuildError(f"no C++ compiler found (tried {', '.join(c[0] for c in candidates)})")
    if "JFLT_CXXFLAGS" in os.environ:
        return [*command, *shlex.split(os.environ["JFLT_CXXFLAGS"])]
    for native in ("-march=native", "-mcpu=native"):
        try:
            _predefined_macros([*command, native])
        except BuildError:
            continue
        return [*command, native]
    return command


def _predefined_macros(compiler: list[str]) -> str:
    """They name the compiler's version and every instruction set that it will use."""
    return _run([*compiler, "-dM", "-E", "-x", "c++", os.devnull])


def _fingerprint(compiler: list[str]) -> str:
    macros = sorted(_predefined_macros(compiler).splitlines())
    sha = hashlib.sha256(
        repr((compiler, macros, _COMMON_FLAGS, _UNITS, jaxlib.__version__)).encode()
    )
    for source in sorted(SOURCES.iterdir()):
        sha.update(source.read_bytes())
    return sha.hexdigest()[:16]


def _build(compiler: list[str], path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:

        def compile_unit(name: str) -> str:
            output = f"{folder}/{name}.o"
            flags = [*_COMMON_FLAGS, "-isystem", jax.ffi.include_dir()]
            if not any(flag.startswith("-O") for flag in compiler):
                flags += _UNITS[name]
            _run([*compiler, *flags, "-c", str(SOURCES / name), "-o", output])
            return output

        with concurrent.futures.ThreadPoolExecutor(usable_cores()) as pool:
            objects = list(pool.map(compile_unit, _UNITS))
        built = Path(folder) / path.name
        _run([*compiler, "-shared", *objects, "-o", str(built)])
        _seal(built).write_bytes(_digest(built))
        built.replace(path)  # atomic, so that a process which has loaded the old one keeps it
        _seal(built).replace(_seal(path))


def _run(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise BuildError(f"{command[0]} failed: {cause}")
    return done.stdout
