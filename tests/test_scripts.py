"""The README's example, the accuracy study and the benchmarks, at a small size."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_example_runs(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert len(code.splitlines()) <= 12
    assert "matches the analytic model" in python("-c", code, cwd=tmp_path)
    assert list(tmp_path.glob("*.png"))


def test_network_accuracy_experiment(tmp_path):
    script = ROOT / "experiments" / "network_accuracy.py"
    assert python(script, "--trials", "20", "--cases", "2", cwd=tmp_path).count("| matches |") == 2


def test_benchmarks_run(tmp_path):
    printed = python(ROOT / "benchmarks" / "run.py", "--quick", cwd=tmp_path)
    for job in ("analytic", "population gaze", "spiking gaze", "dataset", "--help", "simulate"):
        assert job in printed
