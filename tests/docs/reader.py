"""Someone who types in a page's blocks, in order, in the current folder."""

import os
import shlex
import site
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from typer.testing import CliRunner

from causalworld.cli import app

# The only commands that are never run, by how they start. Their causalworld flags are still checked.
NOT_RUN = {
    "make ": "it sets up .venv, and runs these very tests or the demo",
    "source .venv/bin/activate": "the tests' Python is first on the PATH instead",
    "python3.12 -m venv ": "it downloads Harbor from PyPI",
    "harbor ": "it needs Harbor and Docker",
    "PYTHONPATH=export harbor ": "it needs Harbor; tests/harbor runs it where there is one",
    "causalworld agent ": "it needs a model's endpoint; tests/episodes plays it against a scripted one",
    "causalworld panel run p1 --endpoint ": "it needs a model's endpoint; tests/panel plays it against a scripted one",
    "inspect eval ": "it needs Inspect and a model; tests/extras runs the task",
    "vf-eval ": "it needs verifiers and a model; tests/extras runs the environment",
}


class Reader(ExitStack):
    def __init__(self, packages):
        """`packages` is a new folder, which takes whatever the page installs."""
        super().__init__()
        self._packages, self._names, self._exports = packages, {"__name__": "__main__"}, ""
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
        elif program == "causalworld":
            # In this process, which has paid for the imports and the compiling already.
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.output}"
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
