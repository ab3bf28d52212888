import numpy as np
import pytest

import neuralrft

VARIED = {"width_spread": 0.3, "gain_spread": 0.5, "units_per_width": 8}
STIMULI = np.linspace(-45, 45, 181)[:, None]


def retina(**settings):
    network = neuralrft.build_network("transform", {**VARIED, **settings})
    tuning = network.inputs["retinal"]
    curves = tuning.height * np.exp(-0.5 * ((STIMULI - tuning.preferred) / tuning.width) ** 2)
    return tuning, network.codes["retinal"][0], curves


def test_the_biological_preset_varies_widths_and_gains():
    tunings = neuralrft.build_network("gaze", "biological").inputs.values()
    assert np.mean([np.log(t.width).std() for t in tunings]) == pytest.approx(0.3, abs=0.03)
    assert np.mean([np.log(t.height).std() for t in tunings]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_fitted_weights_remove_the_bias_of_the_plain_centre_of_mass(seed):
    tuning, code, curves = retina(tuning_seed=seed)

    def worst_bias(mass, values):
        return np.abs(curves @ (mass * values) / (curves @ mass) - STIMULI[:, 0]).max()

    # The signal's SD is 1°.
    assert (
        worst_bias(code.mass, code.preferred)
        < 0.1
        < worst_bias(tuning.width**-2, tuning.preferred) / 5
    )
    assert curves @ code.mass == pytest.approx(1, abs=0.08)
    assert code.mass.min() > 0


def test_varied_tuning_holds_as_much_information_as_uniform_tuning():
    tuning, _, curves = retina()
    fisher = (curves * ((STIMULI - tuning.preferred) / tuning.width**2) ** 2).sum(axis=1)
    assert fisher.mean() == pytest.approx(1, abs=0.05)


def test_the_seed_sets_the_draw():
    widths = [retina(tuning_seed=seed)[0].width for seed in (0, 0, 1)]
    assert np.array_equal(widths[0], widths[1]) and not np.array_equal(widths[0], widths[2])


def test_varied_tuning_costs_variance_that_more_units_win_back():
    def excess(units_per_width):
        settings = {**VARIED, "units_per_width": units_per_width}
        table = neuralrft.compare("transform", network=settings, trials=2000).table
        return (table.network_sd_deg**2 + table.raw_bias_deg**2).mean() / 3 - 1

    # The standard error is √(2 / 50,000), under 0.01.
    assert excess(1.5) - 0.1 > excess(16) > -0.03
