from pathlib import Path

import numpy as np
import pytest

import neuralrft as rft


def test_a_saved_network_gives_the_same_trials_lesions_and_all(tmp_path):
    network = rft.lesion(rft.build_network("gaze"), "*.field", fraction=0.1)
    network.save(path := tmp_path / "network.npz")
    first, second = (rft.simulate("gaze", network=n, trials=3) for n in (network, path))
    assert first.identical(second)
    assert rft.load_network(path).table().equals(network.table())


def test_a_network_in_format_1_still_runs():
    path = Path(__file__).parent / "transform_v1.npz"
    assert rft.compare("transform", network=path).passed
    assert rft.load_network(path).layers["output.field"].copies.sum() > 100


def test_a_network_is_refused_for_another_model_or_other_parameters():
    network = rft.build_network("transform")
    with pytest.raises(rft.InputError, match="built for transform"):
        rft.simulate("integration", network=network)
    with pytest.raises(rft.InputError, match=r"gaze_var = 2\.0, not 3\.0"):
        rft.simulate("transform", network=network, parameters={"gaze_var": 3})


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=[1])
    (tmp_path / "text.npz").write_text("not a network")
    for name in ("arrays.npz", "text.npz"):
        with pytest.raises(rft.InputError, match="not a saved neuralrft network"):
            rft.load_network(tmp_path / name)
