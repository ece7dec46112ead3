"""What a journal takes for an edit. Each program is run as a notebook's cell, which has no file."""

import os
import runpy
import subprocess
import sys

import pytest

from causalworld.estimators.studies.digests import digest

PROGRAMS = {
    "constant": "WIDTH = @\ndef mine(data): return WIDTH",
    "dict": "SETTINGS = {'width': @}\ndef mine(data): return SETTINGS['width']",
    "list": "WIDTHS = [@]\ndef mine(data): return [each for each in WIDTHS]",
    "set": "NAMES = {'a', 'b', 'c@'}\ndef mine(data): return len(NAMES)",
    "helper": "def helper(): return mine and @\ndef mine(data): return helper()",
    "cached": "from functools import cache\nhelper = cache(lambda: @)\ndef mine(data): return helper()",
    "class": "class Settings: width = @\ndef mine(data): return Settings.width",
    "method": "class A:\n  @staticmethod\n  def f(): return @\nclass B(A): ...\nmine = lambda data: B().f()",
    "object": "class A:\n  def __call__(self, data): return self.width\nmine = A()\nmine.width = @",
    "bound": "class A:\n  def fit(self, data): return self.width\na = A()\na.width = @\nmine = a.fit",
    "partial": "from functools import partial\nmine = partial(lambda data, width: width, width=@)",
    "table": "import pandas as pd\nT = pd.DataFrame({'a': ['x'], 'b': [@]})\nmine = lambda data: T",
    "trap": "import causalworld as cw\nclass T(cw.Trap):\n  def plant(self, stage): self.more()\n"
    "  def more(self): return @\nmine = T()",
}


def cell(program, number):
    notebook = {"__name__": "notebook"}
    exec(program.replace("@s", "\0").replace("@", str(number)).replace("\0", "@s"), notebook)
    return notebook["mine"]


@pytest.mark.parametrize("kind", PROGRAMS)
def test_an_edit_in_a_notebook_is_seen_and_running_a_cell_again_is_none(kind):
    first, again, edited = (digest(cell(PROGRAMS[kind], number)) for number in (1, 1, 2))
    assert first == again != edited


def test_an_edit_to_the_file_or_to_a_module_that_it_imports_is_seen(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for own, imported in [(1, 1), (1, 1), (2, 1), (1, 2)]:
        (tmp_path / "its_helper.py").write_text(f"WIDTH = {imported}")
        (tmp_path / "mine.py").write_text(
            f"A = {own}\ndef mine(data):\n  import its_helper\n  return globals()['A'], its_helper.WIDTH"
        )
        digests.append(digest(runpy.run_path(str(tmp_path / "mine.py"))["mine"]))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_another_process_finds_the_same():
    kinds = [kind for kind in PROGRAMS if kind != "trap"]
    script = f"import runpy\nglobals().update(runpy.run_path({__file__!r}))\n"
    script += f"print([digest(cell(PROGRAMS[kind], 1)) for kind in {kinds}])"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert said.stdout.strip() == str([digest(cell(PROGRAMS[kind], 1)) for kind in kinds]), said.stderr
