"""What the manual shows keeps working, unless users gain by a break.

No script writes public_names.txt, so that no change slips in. Add a line for a new name, or an optional argument to the
end of a line. To remove or change what is there, put the step to take in CHANGELOG.md.
"""

import re
import runpy
from contextlib import closing
from pathlib import Path

from benchmark.oracle import toy

from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.benchmark.oracle.service import create_app

ROOT = Path(__file__).parents[2]
ROW = re.compile(r"\| `(.+?)` \| (A (?:mapping|tuple) .*|)")


def public_names():
    """The first column of the API page, made from the code, with the items of each constant."""
    for line in runpy.run_path(str(ROOT / "scripts" / "api.py"))["page"]().splitlines():
        if line.startswith("## "):
            yield line
        elif row := ROW.match(line):
            yield " ".join([row[1], *re.findall(r"`(.+?)`", row[2])])


def test_names_signatures_commands_and_flags_are_those_released():
    pinned = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert list(public_names()) == pinned


def test_the_oracles_routes_are_those_released(tmp_path):
    with closing(Ledger(toy.laboratory(), "full-program", tmp_path)) as ledger:
        routes = {(method, route.path) for route in create_app(ledger, "").routes for method in route.methods}
    assert routes == {("GET", "/balance"), ("GET", "/experiments"), ("POST", "/experiments")}
