import os
import sys

import pytest

# Set before NumPy loads: test processes share few cores, and no test needs a screen.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in an empty folder. Returns the exit status and all that it printed."""
    from neuralrft.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["neuralrft", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed, code = capsys.readouterr(), stop.value.code
        if isinstance(code, str):
            return 1, printed.out + printed.err + code
        return code or 0, printed.out + printed.err

    return run
