"""Numbers that record what is done to them.

NumPy hands the arithmetic on an array of objects to the objects themselves, so ordinary array code
runs on terms. A term cannot be turned into a float: code that needs one fails, and nothing that
varies is ever recorded as a constant.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

#: Tracing takes some microseconds a step, so it cannot pay for a run with thousands of draws.
_MOST_STEPS = 50_000


class NoValueError(TypeError):
    """A term was asked for its plain value."""


class TraceTooLongError(Exception):
    """A run took more steps than are worth recording."""


class Trace:
    """The terms of one run. A step that was taken before is not recorded again.

    A comparison goes the way that it does for the values at hand, and leaves a guard: a term that
    is true wherever other values would go the same way.
    """

    def __init__(self) -> None:
        self.guards: dict[int, Term] = {}
        self._known: dict[Any, Term] = {}

    def variable(self, value: float) -> Term:
        return Term(self, np.float64(value), varies=True)

    def term(self, number: Any) -> Term:
        if isinstance(number, Term):
            return number
        if (found := self._known.get(number := float(number))) is None:
            found = self._known[number] = Term(self, np.float64(number), varies=False)
        return found

    def apply(self, function: np.ufunc, *numbers: Any) -> Term:
        args = tuple(map(self.term, numbers))
        key = (function, *(sorted if function in (np.add, np.multiply) else tuple)(map(id, args)))
        if (found := self._known.get(key)) is None:
            if len(self._known) > _MOST_STEPS:
                raise TraceTooLongError
            found = self._known[key] = self._simplest(function, args)
        return found

    def _simplest(self, function: np.ufunc, args: tuple[Term, ...]) -> Term:
        """Most entries of our matrices are 0 or 1. These rules lose only NaN and the sign of 0."""
        a, b = args[0], args[-1]
        left, right = (None if arg.varies else arg.value for arg in (a, b))
        if function is np.subtract and a is b:
            return self.term(0)
        if function is np.multiply and (left in (0, 1) or right in (0, 1)):
            return a if left == 0 or right == 1 else b
        if function in (np.add, np.subtract) and right == 0:
            return a
        if function is np.add and left == 0:
            return b
        value = function(*[arg.value for arg in args])
        return Term(self, value, True, function, args) if a.varies or b.varies else self.term(value)

    def is_less(self, low: Any, high: Any, or_equal: bool) -> bool:
        low, high = self.term(low), self.term(high)
        outcome = bool(low.value <= high.value if or_equal else low.value < high.value)
        # The opposite is also a comparison, so that NaN passes neither.
        ordered = (low, high) if outcome else (high, low)
        self.require(np.less_equal if or_equal == outcome else np.less, *ordered)
        return outcome

    def require(self, comparison: np.ufunc, low: Any, high: Any) -> None:
        if (guard := self.apply(comparison, low, high)).varies:
            self.guards[id(guard)] = guard


def _operator(function: np.ufunc, swapped: bool = False) -> Callable[[Term, Any], Any]:
    def method(self: Term, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return self.trace.apply(function, *((other, self) if swapped else (self, other)))

    return method


def _comparison(test: Callable[[Term, Any], bool]) -> Callable[[Term, Any], Any]:
    return lambda self, other: (
        NotImplemented if isinstance(other, np.ndarray) else test(self, other)
    )


class Term:
    """A constant, a variable, or `function` of `args`; with its `value` in the run at hand."""

    __slots__ = ("args", "function", "trace", "value", "varies")

    def __init__(
        self,
        trace: Trace,
        value: Any,
        varies: bool,
        function: np.ufunc | None = None,
        args: tuple[Term, ...] = (),
    ) -> None:
        self.trace, self.value, self.varies = trace, value, varies
        self.function, self.args = function, args

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __lt__ = _comparison(lambda a, b: a.trace.is_less(a, b, False))
    __le__ = _comparison(lambda a, b: a.trace.is_less(a, b, True))
    __gt__ = _comparison(lambda a, b: a.trace.is_less(b, a, False))
    __ge__ = _comparison(lambda a, b: a.trace.is_less(b, a, True))
    __eq__ = _comparison(lambda a, b: abs(a - b) <= 0)  # type: ignore[assignment]
    __ne__ = _comparison(lambda a, b: abs(a - b) > 0)  # type: ignore[assignment]

    def __pow__(self, exponent: Any) -> Any:
        """Only these two powers are rounded alike for a number and for an array."""
        return self * self if exponent == 2 else self.sqrt() if exponent == 0.5 else NotImplemented

    def __neg__(self) -> Term:
        return self.trace.apply(np.multiply, self, -1)

    def __abs__(self) -> Term:
        return self.trace.apply(np.absolute, self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __float__(self) -> float:
        raise NoValueError("a traced value cannot be used as a float")

    def __getattr__(self, name: str) -> Callable[..., Term]:
        """NumPy computes ``np.tan(x)`` as ``x.tan()``, and so on."""
        function = vars(np).get(name)
        if not isinstance(function, np.ufunc):
            raise AttributeError(name)
        return partial(self.trace.apply, function, self)
