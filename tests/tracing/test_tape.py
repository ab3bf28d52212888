import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralrft.tracing.tape import Tape
from neuralrft.tracing.terms import Trace

STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: 0 * a + 1 * b - 0,
    lambda a, b: 2 - a * np.float64(0.3),
    lambda a, b: -(np.abs(a) ** 0.5),
    lambda a, b: np.rint(3 * a) / 3,
    lambda a, b: np.tanh(a),
    lambda a, b: np.cos(a),
    lambda a, b: np.hypot(a, b),
]


def record(function, *values):
    trace = Trace()
    variables = [trace.variable(value) for value in values]
    found = function(*(np.array([term]) for term in variables))
    return Tape(variables, [trace.term(one) for (one,) in found], [*trace.guards.values()])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(), st.integers()), max_size=25),
    st.sampled_from([1, 7, 8, 512, 1100]),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
)
def test_a_tape_computes_what_numpy_does(program, cases, repeats):
    def function(*values):
        values = list(values)
        for step, a, b in program:
            values.append(step(values[a % len(values)], values[b % len(values)]))
        return values[::2]

    rng = np.random.default_rng(0)
    columns = np.array([rng.uniform(-1, 1, cases).repeat(n)[:cases] for n in repeats])
    found, passed = record(function, 0.1, 0.2, 0.3).run([0.7], columns)
    assert passed.all()
    assert np.array_equal(found, function(*columns, np.full(cases, 0.7)))


@pytest.mark.parametrize("test", [np.less, np.less_equal, np.greater, np.greater_equal, np.equal])
@pytest.mark.parametrize("followed", [-1.0, 0.5, 2.0])
def test_only_cases_that_branch_alike_pass(test, followed):
    def function(x):
        return [np.where(test(x, 0.5), x + 1, x * 3)]

    x = np.array([-1, 0.5, 2, np.nan])
    (found,), passed = record(function, followed).run([], x[None])
    assert passed[x == followed].all()
    assert not passed[-1]
    assert (test(x[passed], 0.5) == test(followed, 0.5)).all()
    assert np.array_equal(found[passed], function(x)[0][passed])


@pytest.mark.parametrize(
    "leak",
    [lambda x: x.astype(float), lambda x: [math.sin(x[0])], lambda x: np.interp(x, [0, 1], [0, 2])],
)
def test_a_term_never_becomes_a_constant(leak):
    with pytest.raises(TypeError):
        record(lambda x: [leak(x)], 0.5)
