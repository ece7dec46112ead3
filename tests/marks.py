"""For a check that is expensive and has many cases: `make test` runs a few, and `make test-slow` the rest."""

import pytest


def slow(*values):
    """One case of `parametrize`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_but(quick, cases):
    """All the cases of a `parametrize` of one argument, of which only those in `quick` are not slow."""
    assert set(quick) <= set(cases)
    return [case if case in quick else slow(case) for case in cases]
