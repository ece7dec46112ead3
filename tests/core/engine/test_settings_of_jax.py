"""How JAX is set up changes no world."""

import os
import subprocess
import sys

import jax
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample

import causalworld as cw
from causalworld.core.engine import structures
from causalworld.models.own import parameters


def counts(n):
    rate = sample("rate", dist.Gamma(2.0, 1.0))
    with numpyro.plate("people", n):
        sample("y", dist.Normal(sample("x", dist.Poisson(rate)) / 3, 0.7))


def test_x64_changes_no_value_or_type_of_a_users_model(monkeypatch):
    def people():
        for memo in (structures._by_computation, parameters._compiled):
            monkeypatch.setattr(memo, "_kept", {})
        world = cw.World(
            cw.models.from_numpyro(counts, size="n", roles={"liability": "y"}, drivers=1), seed=1
        )
        return world.do({"x": lambda x: x // 2}).sample(50, proteins=world.proteins[:3])

    with jax.enable_x64(True):
        wide = people()
    pd.testing.assert_frame_equal(wide, people(), check_exact=True)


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
    second = run()
    assert (second.stdout, second.stderr) == (first.stdout, b"") and entry.stat().st_size > 100
