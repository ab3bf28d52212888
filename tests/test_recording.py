import numpy as np
import pandas as pd
import pytest

import neuralrft as rft

RUN = {"conditions": rft.grid(retinal_deg=[-20, 10], gaze_deg=[20]), "trials": 3}


@pytest.fixture(scope="module")
def trials():
    return rft.simulate("transform", engine="spiking", record="*", **RUN)


@pytest.fixture(scope="module")
def spikes():
    return rft.spikes("transform", which=[1, 4], **RUN)


def test_spike_times_are_those_that_simulate_counts(spikes, trials):
    assert spikes.trials.retinal_deg.tolist() == [-20, 10]
    for (trial, layer), own in spikes.table.groupby(["trial", "layer"], observed=True):
        expected = trials[layer][trial]
        np.testing.assert_array_equal(np.bincount(own.unit, minlength=len(expected)), expected)
    assert set(spikes.table.layer) == set(spikes.network.layers)


def test_the_reach_firms_up_as_time_passes(spikes, trials):
    course = spikes.time_course().query("trial == 4").dropna()
    assert course.error_deg.iloc[-1] == pytest.approx(float(trials.error_deg[4]))
    assert course.output_var.is_monotonic_decreasing
    assert course.output_var.iloc[0] > 9 * course.output_var.iloc[-1]


def test_a_brian2_user_can_monitor_and_extend_the_network(trials):
    built = rft.brian2_network("transform", which=4, **RUN)
    import brian2

    monitor = brian2.SpikeMonitor(built.layer("output"))
    assert type(built.network) is brian2.Network
    built.network.add(monitor)
    built.network.run(built.duration)
    assert monitor.num_spikes == trials.output[4].sum() > 0


def test_nwb_is_valid_and_holds_every_spike(spikes, tmp_path):
    pynwb = pytest.importorskip("pynwb")
    spikes.save(path := tmp_path / "spikes.nwb")
    assert pynwb.validate(path=path) == []
    with pynwb.NWBHDF5IO(path) as io:
        file = io.read()
        units, windows = file.units.to_dataframe(), file.trials.to_dataframe()
    times = np.sort(np.concatenate(units.query("layer == 'output'").spike_times.tolist()))
    expected = spikes.table.query("layer == 'output' and trial == 4").time_ms
    start = windows.start_time[4]
    np.testing.assert_allclose(times[times >= start] - start, np.sort(expected) / 1000)
    assert units.spike_times.map(len).sum() == len(spikes.table)


def test_command_writes_tables_and_figures(cli, tmp_path):
    status, _ = cli("spikes", "integration", "--which", 2, "--layer", "seen", "--out", "here")
    assert status == 0
    assert set(pd.read_csv("here/spikes.csv").layer) == {"seen", "output"}
    assert len(list((tmp_path / "here").glob("*.png"))) == 2
    status, printed = cli("spikes", "integration", "--which", 300)
    assert status and "from 0 to 299" in printed
