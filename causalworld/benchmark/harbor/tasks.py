"""Writes three Harbor tasks for each world."""

import json
import secrets
import shutil
import sys
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import causalworld
from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.base.progress import Progress, unreported
from causalworld.benchmark.episodes.brief import TEMPLATES, write_brief
from causalworld.benchmark.episodes.folders import link_tree, refuse_links_to_key, remove_tree
from causalworld.benchmark.oracle.laboratory import BUDGETS, open_world, prices_of
from causalworld.benchmark.policies.omniscient import from_key
from causalworld.benchmark.rubric.rubrics import Rubric, RubricChoice, rubric_of
from causalworld.formats import oracle_client
from causalworld.formats.sealed import AnswerKey, folder_of, read_tier
from causalworld.formats.sums import world_id

BACKEND = "bubblewrap_backend"

_TEMPLATE_OF = {
    "task.toml": "task.toml",
    "environment/Dockerfile": "agent.Dockerfile",
    "environment/.dockerignore": "agent.dockerignore",
    "environment/docker-compose.yaml": "docker-compose.yaml",
    "environment/oracle/Dockerfile": "sealed.Dockerfile",
    "tests/Dockerfile": "sealed.Dockerfile",
    "tests/test.sh": "test.sh",
    "solution/solve.sh": "solve.sh",
}

_FOR_AGENTS = ("matplotlib", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "statsmodels", "wfdb")


def export(
    worlds: Sequence[str | Path],
    out: str | Path,
    *,
    progress: Progress = unreported,
    rubric: RubricChoice = None,
) -> dict[str, Path]:
    """Write a Harbor task for each world and budget. Returns each task's name, with the world that it came from.

    A task is named for its world's id and not its folder, since an agent can see that name.

    Args:
        worlds: Folders written by `generate`.
        out: A folder that does not exist yet. The tasks are in its `tasks/`.
        progress: Called with the worlds done and their total.
        rubric: The version that scores the tasks. By default each world chooses.
    """
    out = Path(out)
    tasks: dict[str, Path] = {}
    named: dict[str, Path] = {}
    for world in map(folder_of, worlds):
        name = f"world-{world_id(world)}"
        if name in named:
            raise InputError(f"{world} is given twice, or is a copy of {named[name]}")
        named[name] = world
        if out.resolve().is_relative_to(world.resolve()):
            raise InputError(f"{out} is inside the world {world}; choose a folder outside it")
    with new_path(out) as draft:
        shared = draft / "shared"
        _write_project(shared / "source")
        for done, (name, world) in enumerate(named.items(), start=1):
            chosen = rubric_of(world, rubric)
            refuse_links_to_key(world)
            # Loading it shows that the sidecar will be able to.
            open_world(world)
            # One real copy, so that editing a task can never alter the world.
            for half in ("release", "sealed"):
                shutil.copytree(world / half, shared / name / half)
            for budget in BUDGETS:
                task = draft / "tasks" / f"{name}-{budget}"
                _write_task(task, shared / name, shared / "source", budget, chosen)
                tasks[task.name] = world
            progress(done, len(worlds))
        remove_tree(shared)
        shutil.copy(Path(__file__).with_name(f"{BACKEND}.py"), draft)
    return tasks


def _write_task(task: Path, world: Path, project: Path, budget: str, rubric: Rubric) -> None:
    link_tree(world / "release", task / "environment" / "data")
    for trusted in (task / "environment" / "oracle", task / "tests"):
        link_tree(world / "sealed", trusted / "sealed")
        link_tree(project, trusted / "source")
    shutil.copy(oracle_client.__file__, task / "environment")
    Path(shutil.copy(oracle_client.__file__, task / "environment" / "request-experiment")).chmod(0o755)
    (task / "environment" / "requirements.txt").write_text("\n".join(_pinned(_FOR_AGENTS)) + "\n")
    brief = write_brief(world / "release", budget, limits=None, rubric=rubric)
    (task / "instruction.md").write_text(brief, encoding="utf-8")
    answer, orders = from_key(AnswerKey.read(world), prices_of(read_tier(world)), BUDGETS[budget], rubric)
    (task / "solution").mkdir()
    answer.write(task / "solution")

    values = {
        "name": task.name,
        "budget": budget,
        "rubric": rubric.version,
        "orders": orders,
        "token": secrets.token_hex(24),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    for destination, template in _TEMPLATE_OF.items():
        path = task / destination
        text = TEMPLATES.get_template(f"harbor/templates/{template}.jinja").render(values, path=destination)
        path.write_text(text)
        if path.suffix == ".sh":
            path.chmod(0o755)
    _open_to_the_agent(task)


def _open_to_the_agent(task: Path) -> None:
    """Docker keeps the files' modes, and its `agent` is not their owner. The export's top folder guards them here."""
    environment = task / "environment"
    clients = [environment / "oracle_client.py", environment / "requirements.txt"]
    for top in (environment / "data", task / "solution", *clients):
        for path in (top, *top.rglob("*")):
            path.chmod(0o755 if path.is_dir() or path.suffix == ".sh" else 0o644)


def _write_project(folder: Path) -> None:
    """The running causalworld as a folder that pip can install, so that images need no registry's copy.

    Its dependencies are pinned as installed: the oracle must draw the numbers that the release did.
    """
    package = Path(causalworld.__file__).parent
    shutil.copytree(package, folder / "causalworld", ignore=shutil.ignore_patterns("__pycache__"))
    requirements = map(Requirement, metadata.requires("causalworld") or [])
    names = [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]
    lines = [
        "[build-system]",
        'requires = ["hatchling"]',
        'build-backend = "hatchling.build"',
        "[project]",
        'name = "causalworld"',
        f'version = "{metadata.version("causalworld")}"',
        f"dependencies = {json.dumps(_pinned(names), indent=4)}",
        "[tool.hatch.build]",
        "ignore-vcs = true",
    ]
    (folder / "pyproject.toml").write_text("\n".join(lines) + "\n")


def _pinned(names: Iterable[str]) -> list[str]:
    return [f"{name}=={metadata.version(name)}" for name in names]
