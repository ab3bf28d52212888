from dataclasses import replace

import numpy as np
import pandas as pd

import neuralrft as rft


def test_tables_share_neither_header_nor_numbers():
    first = rft.predict("transform")
    expected = pd.DataFrame({name: first[name].to_numpy().copy() for name in first})
    first.columns.name = "changed"
    first.iloc[:, :] = 0.0
    pd.testing.assert_frame_equal(rft.predict("transform"), expected)


def test_the_columns_that_a_model_adds_keep_their_types():
    for extra in (np.arange(25), np.arange(25) > 3, np.float64(2), np.array(2.0), "word"):
        model = replace(rft.load_model("transform"), explain=lambda _, e=extra: {"extra": e})
        expected = rft.predict("transform").assign(extra=extra)
        pd.testing.assert_frame_equal(rft.predict(model), expected)
