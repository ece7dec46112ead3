"""`help(name)` is enough to call a public name: it explains every argument, and its example runs."""

import doctest
import inspect
import runpy
import typing

import pytest
from docs.pages import ROOT
from typer.main import get_command

from causalworld import Disease, Stage, Trap
from causalworld.cli import app

API = runpy.run_path(str(ROOT / "scripts" / "api.py"))
PUBLIC = {
    f"{path or 'returned'}.{name}".removeprefix("causalworld."): thing
    for path, found in API["public_names"]().items()
    for name, thing in found.items()
    if callable(thing) and not typing.get_origin(thing)
}
EXAMPLES = [name for name, thing in PUBLIC.items() if ">>> " in (thing.__doc__ or "")]
MAIN = """
    World World.draw World.sample World.do World.effect World.explain World.infer World.counterfactual
    World.experiment World.save compose load
    Trap Ask Rule observe models.cardiac models.from_numpyro testing.check_trap identification.identify
    identification.bounds identification.certify identification.counterexample estimators.Study
    estimators.DiscoveryStudy estimators.Estimator estimators.mr.read estimators.mr.ivw estimators.mr.egger
    estimators.mr.weighted_median benchmark.rubric.score benchmark.episodes.Episode benchmark.episodes.WorldStream
"""


def disagreement(thing):
    """The arguments that its docstring does not explain, and those that it explains and that do not exist."""
    # An error's message, or a class that users are only handed, has nothing to explain.
    is_plain_error = inspect.isclass(thing) and issubclass(thing, Exception) and "__init__" not in vars(thing)
    parameters = [] if is_plain_error or thing in (Disease, Stage) else API["parameters_of"](thing)
    arguments = {each.name for each in parameters} - {"self"}
    explained = {name for name, text in API["explained_arguments"](thing).items() if text.endswith(".")}
    return arguments ^ explained


def test_every_public_argument_is_explained():
    assert {name: wrong for name, thing in PUBLIC.items() if (wrong := disagreement(thing))} == {}


def test_a_missing_empty_or_stale_explanation_is_noticed():
    def draw(people, start, stop, *sites, seed=0, **settings):
        """Draw some people, and mention `seed` in passing.

        Args:
            start, stop: Their numbers,
                on two lines.
            people:
            size: How many.
        """

    assert disagreement(draw) == {"people", "sites", "seed", "settings", "size"}


def test_help_shows_the_defaults_of_a_trap_that_was_never_made():
    class Unused(Trap):
        weight: float = 0.25

    assert str(inspect.signature(Unused)) == "(*, strength=1.0, name=None, weight=0.25)"


def test_every_argument_and_flag_of_a_command_has_help():
    def lacking(path, command):
        yield from (f"{path} {each.name}" for each in command.params if not each.help)
        for name, each in getattr(command, "commands", {}).items():
            yield from lacking(f"{path} {name}", each)

    assert list(lacking("causalworld", get_command(app))) == []


def test_the_main_names_have_an_example():
    assert set(MAIN.split()) <= set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    """As a reader would paste it: with nothing imported, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, {"__name__": "example"}, name, None, 0
    )
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)
