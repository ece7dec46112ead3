"""Someone who types in a page's blocks, in order, in the current folder."""

import io
import os
import re
import runpy
import shlex
import site
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest
from typer.testing import CliRunner

from causalworld.cli import app

# The only commands that are never run, by how they start. Their causalworld flags are still checked.
NOT_RUN = {
    "make ": "it sets up .venv, and runs these very tests or the demo",
    "source .venv/bin/activate": "the tests' Python is first on the PATH instead",
    "python3.12 -m venv ": "it downloads Harbor from PyPI",
    "harbor ": "it needs Harbor and Docker",
    "PYTHONPATH=export harbor ": "it needs Harbor; tests/benchmark/harbor runs it where there is one",
    "causalworld agent ": "it needs a model's endpoint; tests/benchmark/episodes plays it against a scripted one",
    "causalworld panel run p1 --endpoint ": "it needs a model's endpoint; the tests of panels use a scripted one",
    "inspect eval ": "it needs Inspect and a model; tests/extras runs the task",
    "vf-eval ": "it needs verifiers and a model; tests/extras runs the environment",
}

_NUMBER = re.compile(r"-?\d+\.\d+")


def reads_as(shown, printed):
    """Whether two lines have the same words, and decimals that differ by no more than rounding."""
    words, numbers = zip(
        *(
            (_NUMBER.sub("#", line).split(), list(map(float, _NUMBER.findall(line))))
            for line in (shown, printed)
        ),
        strict=True,
    )
    return words[0] == words[1] and numbers[0] == pytest.approx(numbers[1], abs=0.011)


class Reader(ExitStack):
    def __init__(self, packages):
        """`packages` is a new folder, which takes whatever the page installs."""
        super().__init__()
        self._packages, self._names, self._exports = packages, {"__name__": "__main__"}, ""
        self._printed = io.StringIO()
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PIP_TARGET": str(packages),
            "PIP_NO_DEPS": "1",
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as "build isolation: off"
        }

    def follow(self, block):
        if block.file:
            Path(block.file).write_text(block.text, encoding="utf-8")
        if block.output:
            self._compare(block.text)
        if block.language:
            with redirect_stdout(io.StringIO()) as self._printed:
                self._run(block)

    def _compare(self, shown):
        """The lines shown were printed in that order, perhaps among others."""
        printed = self._printed.getvalue()
        remaining = iter(printed.splitlines())
        for line in filter(str.strip, shown.splitlines()):
            assert any(reads_as(line, each) for each in remaining), f"{line!r} is not in:\n{printed}"

    def _run(self, block):
        if block.language == "python":
            source = self._packages.with_name(f"block_at_line_{block.line}.py")
            source.write_text(block.text, encoding="utf-8")
            exec(compile(block.text, source, "exec"), self._names)
        for command in block.commands:
            if not command.startswith(tuple(NOT_RUN)):
                self._type(command)

    def _type(self, command):
        program, *arguments = shlex.split(command, comments=True)
        if command.startswith("causalworld serve "):
            self._serve(arguments)
        # The next two run in this process, which has paid for the imports and the compiling already.
        elif re.fullmatch(r"python \w+\.py", command):
            sys.path.insert(0, str(Path.cwd()))
            runpy.run_path(arguments[0], run_name="__main__")
        elif program == "causalworld":
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.output}"
            print(result.output)
        else:
            subprocess.run(["bash", "-ec", self._exports + command], env=self._environment, check=True)
            site.addsitedir(self._packages)

    def _serve(self, arguments):
        """Leave the oracle running, and give later commands the `export` line that it prints."""
        oracle = self.enter_context(
            subprocess.Popen(
                ["causalworld", *arguments], env=self._environment, stdout=subprocess.PIPE, text=True
            )
        )
        self.callback(oracle.terminate)
        self._exports = oracle.stdout.readline()
