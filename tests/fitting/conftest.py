import numpy as np
import pytest

import neuralrft as nr


@pytest.fixture(scope="session")
def draw():
    """Gaussian trials around a model's prediction; with `noise` 0, the prediction itself."""

    def draw(model, repeats, *, noise=1.0, seed=0, conditions=None, **parameters):
        table = nr.predict(model, conditions=conditions, parameters=parameters)
        table = table.loc[table.index.repeat(repeats)].reset_index(drop=True)
        rng = np.random.default_rng(seed)
        return table.assign(error_deg=rng.normal(table.mean_error_deg, noise * table.sd_error_deg))

    return draw
