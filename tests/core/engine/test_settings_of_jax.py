"""How JAX is set up changes no world, but for the precision of a user's model."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample

import causalworld as cw
from causalworld.core.compiling import compile_aside, compiler_options, jit


def counts(n):
    rate = sample("rate", dist.Gamma(2.0, 1.0))
    with numpyro.plate("people", n):
        sample("y", dist.Normal(sample("x", dist.Poisson(rate)) / 3, 0.7))


def test_x64_gives_a_users_model_double_precision_and_the_same_people():
    def people():
        model = cw.models.from_numpyro(counts, size="n", roles={"liability": "y"}, drivers=1)
        return cw.World(model, seed=1).do({"x": lambda x: x // 2})

    with jax.enable_x64(True):
        wide = people()
    wide, narrow = wide.sample(50), people().sample(50)
    assert (wide.y.dtype, narrow.y.dtype) == ("float64", "float32")
    pd.testing.assert_frame_equal(wide, narrow, check_dtype=False, atol=1e-5)


def test_no_other_setting_changes_a_world(tmp_path):
    script = (
        f"import runpy, causalworld as cw; counts = runpy.run_path({__file__!r})['counts']\n"
        "print(cw.World(cw.models.from_numpyro(counts, size='n'), 1).sample(4).round(4).to_json())"
    )
    settings = {
        "JAX_THREEFRY_PARTITIONABLE": "0",
        "JAX_DEFAULT_PRNG_IMPL": "rbg",
        "JAX_NUMPY_RANK_PROMOTION": "raise",
    }
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings, text=True)
    here = cw.World(cw.models.from_numpyro(counts, size="n"), 1).sample(4)
    assert printed.strip() == here.round(4).to_json()


@pytest.mark.parametrize("use", ["once", "often", "noise"])
def test_only_a_cpu_gets_options(use, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert "cse_barrier_expander" in compiler_options(use)["xla_disable_hlo_passes"]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert compiler_options(use) == {}


def compiled_both_ways(function, use, *arguments):
    return jit(function, use)(*arguments), compile_aside(function, use, *arguments).result()(*arguments)


@pytest.mark.parametrize("use", ["once", "often"])
@pytest.mark.parametrize(
    "names",
    [
        "arctan",
        "arctan2",
        "arccos arcsin arcsinh arctanh cbrt cos cosh exp exp2 expm1 log log1p sin sinh sqrt tan tanh",
    ],
)
def test_compiled_functions_give_what_numpys_do(use, names):
    def results(library, x):
        return [getattr(library, name)(*(x, 1.0)[: 1 + (name == "arctan2")]) for name in names.split()]

    x = np.random.default_rng(0).uniform(0.05, 0.95, 1024).astype(np.float32)
    for found in compiled_both_ways(lambda x: results(jax.numpy, x), use, x):
        np.testing.assert_allclose(found, results(np, x), rtol=1e-5)


@pytest.mark.parametrize("use", ["once", "often"])
def test_a_compiled_sum_of_a_long_product_is_numpys(use):
    rows, weights = (np.random.default_rng(0).random((each, 3), np.float32) for each in (40_960, 3))
    each = jax.vmap(lambda row, weights: ((weights @ row) ** 2).sum(), (0, None))
    for found in compiled_both_ways(each, use, rows, weights):
        np.testing.assert_allclose(found, ((rows @ weights.T) ** 2).sum(1), rtol=1e-5)


def test_one_function_decides_every_compilers_options():
    package = Path(cw.__file__).parent
    sources = [
        *package.rglob("*.py"),
        *(each for name in ("models", "identification") for each in (package / name).rglob("*.py")),
    ]
    assert {each.name for each in sources if "xla_" in each.read_text("utf-8")} == {"compiling.py"}


@pytest.mark.slow
def test_x64_changes_no_byte_of_a_biobank(cli, tmp_path):
    sums = []
    for flag in "01":
        options = "--seed", 1, "--participants", 300, "--proteins", 100, "--variants", 512, "--traps", "all"
        cli("generate", tmp_path / flag, *options, env=os.environ | {"JAX_ENABLE_X64": flag}, check=True)
        sums.append((tmp_path / flag / "sha256sums.txt").read_text().splitlines())
    assert sums[0] == sums[1]


def test_a_truncated_compile_cache_heals(tmp_path):
    program = "from causalworld.core.noise.streams import Streams; print(Streams(1).uniform(['x'], [0, 1]))"
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def run():
        return subprocess.run(
            [sys.executable, "-c", program], env=os.environ | settings, capture_output=True, check=True
        )

    first = run()
    (entry,) = tmp_path.glob("jit_tile*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    (notes := tmp_path / "notes-cache").write_text("mine")
    second = run()
    assert (
        (second.stdout, second.stderr) == (first.stdout, b"")
        and entry.stat().st_size > 100
        and notes.exists()
    )
