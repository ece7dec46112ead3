import os
import subprocess
import sys

# The second rename is that of a process which came a moment later.
RENAMED_TWICE = """
import os

rename, tries = os.replace, []

def rename_twice(source, target):
    rename(source, target)
    if "arviz" in str(target):
        tries.append(target)
        rename(source, target)

os.replace = rename_twice
from causalworld.core.inference.arviz_import import arviz as az
print(len(tries), az.from_dict({"x": [[1.0, 3.0]]}).posterior["x"].mean().item())
"""


def test_arviz_loads_though_another_process_takes_its_daily_file(tmp_path):
    empty_cache = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", RENAMED_TWICE], env=empty_cache, capture_output=True, text=True
    )
    assert done.stdout.split() == ["1", "2.0"], done.stderr
