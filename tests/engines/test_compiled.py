from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import neuralrft as rft
from neuralrft.engines import compiled
from neuralrft.fitting.rough import _smooth_moments
from neuralrft.prediction import _predicted
from neuralrft.tables import read_conditions


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(compiled, "PATIENCE", 0)
    monkeypatch.setattr(_predicted, "_forms", {})


class Counted:
    """A compiled prediction that is checked against the plain one, and says if a tape gave it."""

    def __init__(self):
        self.runs, self.compiled = 0, compiled.Compiled(self.job)

    def job(self, model, conditions):
        self.runs += 1
        return _predicted.job(model, conditions)

    def by_tape(self, model, table=None):
        conditions, before = read_conditions(model, table), self.runs
        found = self.compiled(model, conditions)
        np.testing.assert_equal(found, _predicted.job(model, conditions))
        return self.runs == before


def jittered(model, rng):
    values = {k: v * rng.uniform(0.8, 1.2) for k, v in model.parameters if isinstance(v, float)}
    return model.with_parameters(**values)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("head-roll", {}),
        ("head-roll", {"neck_signal": False}),
        *(("gaze", {"readout": readout}) for readout in ("INTEG", "RET", "BODY", "OPTIMAL")),
        ("gaze", {"gaze_noise": "shared"}),
        ("integration", {}),
        ("transform", {}),
    ],
)
def test_tapes_give_the_same_digits_at_other_parameters_and_conditions(name, changes):
    model, counted, rng = rft.load_model(name, changes), Counted(), np.random.default_rng(0)
    assert not counted.by_tape(model)
    for rows in (1, 13, 1200):
        table = pd.DataFrame(model.design).sample(rows, replace=True, random_state=rows)
        for column in table.select_dtypes("number"):
            table[column] += rng.uniform(-0.5, 0.5, rows)
        assert counted.by_tape(jittered(model, rng), table)


def test_choices_and_absent_cues_have_their_own_tapes():
    counted, model = Counted(), rft.load_model("head-roll")
    blind = pd.DataFrame(model.design).assign(neck_reliability=np.resize([0, 0.5, 2], 360))
    calls = [(model, None), (model.with_parameters(neck_signal=False), None), (model, blind)]
    assert not any(counted.by_tape(*call) for call in calls)
    assert all(counted.by_tape(*call) for call in calls)


def test_a_compiled_model_still_refuses_and_samples():
    model, counted = rft.load_model("head-roll"), Counted()
    table = pd.DataFrame(model.design)[:3]
    assert [counted.by_tape(model, table) for _ in range(2)] == [False, True]
    with pytest.raises(rft.InputError, match=r"out of the arm's reach.*hand_y_mm=900"):
        counted.by_tape(model, table.assign(hand_y_mm=[0, 900, 0]))
    assert not counted.by_tape(model.with_parameters(head_var=300), table)
    assert counted.by_tape(model, table)


def test_predict_sees_a_change_to_what_a_users_function_reads():
    shift, built_in = [0.0], rft.load_model("transform")
    model = replace(built_in, error=lambda output, c, p: built_in.error(output, c, p) + shift[0])
    for shift[0] in (0.0, 0.0, 0.0, 5.0):
        rft.predict(built_in)
        found = rft.predict(model, parameters={"gaze_var": 3}).mean_error_deg
        np.testing.assert_allclose(found, shift[0], atol=1e-9)


def test_predict_keeps_the_tapes_of_a_built_in_model(monkeypatch):
    first = rft.predict("head-roll", parameters={"head_var": 6})
    monkeypatch.setattr(rft.Model, "beliefs", None)
    again = rft.predict("head-roll", parameters={"head_var": 6})
    pd.testing.assert_frame_equal(again, first, check_exact=True)


def test_a_fit_does_not_depend_on_when_it_was_compiled(monkeypatch):
    trials = rft.simulate("gaze", engine="analytic", trials=4)
    fits = []
    for patience in (0, np.inf):
        monkeypatch.setattr(compiled, "PATIENCE", patience)
        monkeypatch.setattr(_smooth_moments, "_forms", {})
        fits.append(rft.fit("gaze", trials, rivals=False).parameters)
    pd.testing.assert_frame_equal(*fits, check_exact=True)
