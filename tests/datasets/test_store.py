import errno
import shutil
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import neuralrft as nr
from neuralrft.datasets import store

TRIALS = 5 * 2048 + 7
# The command line, made to wait after it has written its third chunk.
PAUSING = """
import os, runpy
from neuralrft.datasets import store

def pausing(job, trials, write=store._write_chunk):
    found = write(job, trials)
    if trials.start == 2 * len(trials):
        os.write(1, b"paused\\n")
        os.read(0, 1)
    return found

store._write_chunk = pausing
runpy.run_module("neuralrft", run_name="__main__")
"""


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(store, "_CHUNK_BLOCKS", 1)


def interrupt(monkeypatch, path, error, **options):
    """Start a set, and fail in the middle of its fourth chunk. Returns the chunks made later."""
    write, started = store._write_chunk, []

    def failing(job, trials):
        started.append(trials.start // 2048)
        found = write(job, trials)
        if started == [0, 1, 2, 3]:
            (job[1] / "counts" / "3.0").write_bytes(b"torn")
            raise error
        return found

    monkeypatch.setattr(store, "_write_chunk", failing)
    with pytest.raises((KeyboardInterrupt, nr.InputError)) as caught:
        nr.dataset("transform", trials=TRIALS, out=path, **options)
    return started, caught.value


def assert_unreadable(folder):
    for path in [folder, *filter(Path.is_dir, folder.rglob("*"))]:
        with pytest.raises((FileNotFoundError, ValueError)):
            xr.open_zarr(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".zarr", ".nc", ".npz"])
def test_every_format_holds_the_same_set(tmp_path, suffix, small_chunks):
    options = {"trials": 2100, "time_bins": 2, "record": "output", "network": "quick"}
    expected, path = nr.dataset("gaze", **options), tmp_path / f"set{suffix}"
    nr.dataset("gaze", out=path, **options)
    assert nr.open_dataset(path).load().identical(expected)
    assert list(tmp_path.iterdir()) == [path]
    plain = {".zarr": xr.open_zarr, ".nc": xr.open_dataset, ".npz": np.load}[suffix](path)
    assert plain["counts"].dtype == np.uint16 and np.array_equal(
        plain["counts"], expected["counts"]
    )
    assert expected["output_cov"].attrs["units"] == "mm^2"


def test_a_short_set_is_the_start_of_a_long_one(tmp_path):
    long = nr.dataset(
        "integration", trials=40_000, out=tmp_path / "long.zarr", absent={"seen": 0.2}
    )
    short = nr.dataset("integration", trials=33_000, absent={"seen": 0.2})
    assert long.isel(trial=slice(33_000)).identical(short)


def test_a_set_of_format_version_1_still_opens(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("version_1.zip")) as archive:
        archive.extractall(tmp_path)
    for name in ("set.zarr", "set.nc", "set.npz"):
        data = nr.open_dataset(tmp_path / name)
        assert data.attrs["format_version"] == 1 and data.sizes["trial"] == 8
        weights = data["counts"] / data["width"] ** 2
        centre = (weights * data["preferred"]).sum("neuron") / weights.sum("neuron")
        np.testing.assert_allclose(centre, data["optimal_mean"], rtol=1e-5)
        assert nr.score(tmp_path / name, centre).excess_rmse == pytest.approx(0, abs=1e-4)


def test_a_newer_or_damaged_set_is_refused(tmp_path):
    data = nr.dataset("transform", trials=10, out=tmp_path / "set.zarr")
    data.load().assign_attrs(format_version=2).to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    (tmp_path / "set.zarr" / "counts" / "0.0").unlink()
    (tmp_path / "text.npz").write_text("text")
    for name, message in [("new.nc", "upgrade"), ("set.zarr", "lacks"), ("text.npz", "not a set")]:
        with pytest.raises(nr.InputError, match=message):
            nr.open_dataset(tmp_path / name)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_set_is_unreadable_and_resumes(tmp_path, monkeypatch, small_chunks, error):
    path = tmp_path / "set.zarr"
    started, raised = interrupt(monkeypatch, path, error)
    assert raised is error or "No space left" in str(raised)
    assert not path.exists()
    assert_unreadable(tmp_path)
    with pytest.raises(nr.InputError, match="unfinished"):
        nr.open_dataset(path)
    resumed = nr.dataset("transform", trials=TRIALS, out=path)
    assert started == [0, 1, 2, 3, 3, 4, 5]
    assert resumed.identical(nr.dataset("transform", trials=TRIALS))


def test_chunks_lost_between_two_runs_are_made_again(tmp_path, monkeypatch, small_chunks):
    interrupt(monkeypatch, tmp_path / "set.zarr", KeyboardInterrupt())
    next(tmp_path.glob("*/*/counts/1.0")).unlink()
    resumed = nr.dataset("transform", trials=TRIALS, out=tmp_path / "set.zarr")
    assert resumed.identical(nr.dataset("transform", trials=TRIALS))


def test_other_options_never_continue_an_unfinished_set(tmp_path, monkeypatch, small_chunks):
    path = tmp_path / "set.zarr"
    interrupt(monkeypatch, path, KeyboardInterrupt())
    with pytest.raises(nr.InputError, match="from other options"):
        nr.dataset("transform", trials=TRIALS, out=path, seed=1)
    fresh = nr.dataset("transform", trials=TRIALS, out=path, seed=1, overwrite=True)
    assert fresh.identical(nr.dataset("transform", trials=TRIALS, seed=1))


def test_only_a_set_is_overwritten_and_only_by_a_whole_one(tmp_path, monkeypatch, small_chunks):
    path = tmp_path / "set.zarr"
    nr.dataset("transform", trials=5, out=path)
    with pytest.raises(nr.InputError, match="already exists"):
        nr.dataset("transform", trials=6, out=path)
    interrupt(monkeypatch, path, KeyboardInterrupt(), overwrite=True)
    assert nr.open_dataset(path).sizes["trial"] == 5
    assert nr.dataset("transform", trials=6, out=path, overwrite=True).sizes["trial"] == 6
    for folder in ("mine.zarr", "other.zarr.partial"):
        (tmp_path / folder / "notes").mkdir(parents=True)
        with pytest.raises(nr.InputError, match="is not a"):
            out = tmp_path / folder.removesuffix(".partial")
            nr.dataset("transform", trials=6, out=out, overwrite=True)
        assert (tmp_path / folder / "notes").exists()


@pytest.mark.parametrize("name", ["set.zarr", "set.nc"])
def test_a_set_too_large_for_the_disk_is_refused(tmp_path, monkeypatch, name):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(nr.InputError, match=r"0\.1\d\d GB.* 0\.010 GB free"):
        nr.dataset("transform", trials=10**6, out=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_the_trials(tmp_path):
    def peak(trials):
        tracemalloc.start()
        nr.dataset("transform", trials=trials, out=tmp_path / f"{trials}.zarr")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(1)
    assert peak(300_000) < 1.2 * peak(50_000)


def test_a_killed_command_resumes_and_keeps_others_out_while_it_lives(tmp_path):
    path, trials = tmp_path / "set.zarr", 150_000
    command = [sys.executable, "-c", PAUSING, "dataset", "transform", "--out", str(path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--trials", str(trials)], **pipes) as process:
        try:
            assert process.stdout.readline().strip() == b"paused"
            with pytest.raises(nr.InputError, match="another command is writing"):
                nr.dataset("transform", trials=trials, out=path)
        finally:
            process.kill()
    assert list(tmp_path.glob("*/*/counts/2.0"))
    assert_unreadable(tmp_path)
    resumed = nr.dataset("transform", trials=trials, out=path)
    assert resumed.identical(nr.dataset("transform", trials=trials))
