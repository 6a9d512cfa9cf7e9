"""The joint distribution of named discrete variables."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import length_hint
from typing import Any, TypeAlias

import numpy as np

from ellipsa.arrays import ColumnKey, Floats, Seed
from ellipsa.display import NotebookTable
from ellipsa.distributions import labels as labelling
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.categorical import Categorical, as_categorical, log_shares
from ellipsa.distributions.numerics.gamma_functions import deviance
from ellipsa.distributions.parameters import MAX_CELLS
from ellipsa.errors import EllipsaError, require_count
from ellipsa.tables.schema import default_names, position_of

MAX_VARIABLES = 32
Variables: TypeAlias = ColumnKey | Sequence[ColumnKey]


class JointTable(Distribution):
    """A probability for each combination of the values of some variables.

    Args:
        probabilities: An array with an axis per variable, or a dict from tuples of values to probabilities.
        names: The variables' names; x0, x1 and so on by default.
        labels: The values of each variable, in a sequence or a dict by name; 0, 1, 2 and so on by default.
    """

    probabilities: Floats
    names: tuple[str, ...]
    labels: tuple[tuple[Any, ...], ...]

    def __init__(self, probabilities: Any, names: Iterable[str] | None = None, labels: Any = None) -> None:
        if isinstance(probabilities, Mapping):
            probabilities, labels = _from_cells(probabilities)
        table = parameters.numbers("probabilities", probabilities)
        require_table_fits(table.shape)
        by_name = isinstance(labels, Mapping)
        names = _checked_names(labels if by_name and names is None else names, table.ndim)
        if by_name or labels is None:
            labels = [labels.get(name) if by_name else None for name in names]
        if len(labels) != table.ndim:
            raise EllipsaError(f"labels has {len(labels)} entries; give the values of each of {table.ndim} variables.")
        self._set(
            probabilities=parameters.normalised("probabilities", table.reshape(-1)).reshape(table.shape),
            names=names,
            labels=tuple(map(labelling.checked, labels, table.shape)),
        )

    @staticmethod
    def from_conditional(prior: Any, conditionals: Any, names: Sequence[str] = ("cause", "effect")) -> "JointTable":
        """The product rule: P(cause, effect) = P(cause) P(effect | cause).

        Args:
            prior: The cause's distribution: a `Categorical`, a dict, or a `JointTable` of several causes.
            conditionals: The effect's distribution for each value of the cause, as for `extend`.
            names: Of the cause and the effect. After a `JointTable`, the last names the effect.
        """
        if not isinstance(prior, JointTable):
            cause = as_categorical(prior, "prior")
            prior = JointTable(cause.probabilities, _checked_names(names, 2)[:1], [cause.labels])
        return prior.extend(names if isinstance(names, str) else names[-1], conditionals)

    def extend(self, name: str, conditionals: Any, given: Variables | None = None) -> "JointTable":
        """This table with one more variable, which depends on the variables `given`: all of them by default.

        `conditionals` holds its distribution for each of their values: a dict by value, or by tuple of values where
        several are given, or a sequence or batch in the order of their labels.
        """
        names, parents = _checked_names([*self.names, name], len(self.names) + 1), self._axes(given)
        keys = [key[0] if len(key) == 1 else key for key in itertools.product(*(self.labels[i] for i in parents))]
        if isinstance(conditionals, Categorical):
            conditionals = [Categorical(row, conditionals.labels) for row in np.atleast_2d(conditionals.probabilities)]
        if not isinstance(conditionals, Mapping):
            conditionals = dict(zip(keys, conditionals, strict=True)) if length_hint(conditionals) == len(keys) else {}
        causes = self._summed(parents)
        absent = [key for key, mass in zip(keys, causes.flat, strict=True) if mass and key not in conditionals]
        if absent:
            raise EllipsaError(f"conditionals has no distribution for {absent[0]!r}. Give one for each cause.")
        rows = {key: as_categorical(conditionals[key], "A conditional") for key in keys if key in conditionals}
        if any(row.batch_shape for row in rows.values()):
            raise EllipsaError("A conditional is a batch of distributions. Give a single one for each cause.")
        labels = tuple(dict.fromkeys(label for row in rows.values() for label in row.labels))
        require_table_fits((*self.probabilities.shape, len(labels)))
        factor = np.zeros((len(keys), len(labels)))
        for place, key in enumerate(keys):
            if key in rows:
                factor[place] = labelling.spread(rows[key].probabilities, rows[key].labels, labels)
        shape = [len(own) if axis in parents else 1 for axis, own in enumerate(self.labels)]
        in_our_order = factor.reshape(*causes.shape, -1).transpose(*np.argsort(parents), -1)
        product = self.probabilities[..., None] * in_our_order.reshape(*shape, -1)
        return JointTable(product, names, [*self.labels, labels])

    def marginal(self, *variables: Variables) -> Any:
        """The sum rule: the distribution of these variables alone. For one variable it is a `Categorical`."""
        axes = self._axes([key for group in variables for key in _listed(group)])
        if not axes:
            raise EllipsaError("No variable is chosen. Give at least one.")
        return self._over(axes, self._summed(axes))

    def given(self, evidence: Mapping[ColumnKey, Any]) -> Any:
        """Bayes' rule: the distribution of the other variables, a `Categorical` when one is left.

        A list or set as a value says that the variable is one of those, and the variable then stays in the table.
        """
        axes, table = self._restricted(evidence)
        if not table.any():
            raise EllipsaError(f"The evidence {evidence} is impossible: its probability is 0. Check it, or the table.")
        if not axes:
            raise EllipsaError("Every variable is given, so none is left to describe. Use probability instead.")
        return self._over(axes, table / table.sum())

    def most_probable(self, variable: ColumnKey, given: Mapping[ColumnKey, Any] | None = None) -> Any:
        """The likeliest value of one variable in the light of the evidence, whatever the others are."""
        names = [self.names[axis] for axis in self._axes([variable, *(given or {})])]
        if not given:
            return self.marginal(variable).mode()
        posterior = self.given(given)
        return (posterior.marginal(names[0]) if isinstance(posterior, JointTable) else posterior).mode()

    def probability(self, event: Mapping[ColumnKey, Any]) -> float:
        """The probability that these variables have these values, or one of a list or set of values."""
        return float(self._restricted(event)[1].sum())

    def pmf(self, x: Any) -> Any:
        """The probability of a tuple of values, of each row of a table, or of a dict by name.

        A missing value, or a variable that is left out, is summed over.
        """
        found = [
            labelling.positions(labels, cells) for labels, cells in zip(self.labels, self._columns(x), strict=True)
        ]
        shape = parameters.common_shape(**{name: each.shape for name, each in zip(self.names, found, strict=True)})
        places = np.stack([np.broadcast_to(each, shape).reshape(-1) for each in found], axis=1)
        patterns = (places == labelling.MISSING) @ (1 << np.arange(len(found)))
        result = np.empty(len(places))
        for pattern in np.unique(patterns):
            rows, axes = patterns == pattern, [axis for axis in range(len(found)) if not pattern >> axis & 1]
            result[rows] = self._summed(axes)[tuple(places[rows][:, axes].T)]
        return np.where((places == labelling.UNKNOWN).any(axis=1), 0.0, result).reshape(shape)[()]

    def logpmf(self, x: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self.pmf(x))

    def is_independent(self, a: Variables, b: Variables, given: Variables = (), tolerance: float = 1e-9) -> bool:
        """Whether P(a, b | given) = P(a | given) P(b | given) in every cell, to the relative `tolerance`.

        This is a property of the table. It is no test of significance for counted data.
        """
        joint, product = self._against_independence(a, b, given)
        return bool((abs(joint - product) <= tolerance * product).all())

    def mutual_information(self, a: Variables, b: Variables, given: Variables = (), base: float = math.e) -> float:
        """I(a; b | given): how much learning b lowers the entropy of a. Either may be a list of variables."""
        return float(deviance(*self._against_independence(a, b, given)).sum()) / parameters.log_of_base(base)

    def conditional_entropy(self, a: Variables, b: Variables, base: float = math.e) -> float:
        """H(a | b): the entropy that is left in a once b is known."""
        table = self._grouped(b, a)
        totals = table.sum(axis=1)
        given_b = Categorical(table[totals > 0] / totals[totals > 0, None])
        return float(totals[totals > 0] @ given_b.entropy()) / parameters.log_of_base(base)

    def entropy(self) -> float:
        masses = self.probabilities[self.probabilities > 0]
        return float(0 - masses @ log_shares(masses))

    def mean(self) -> Floats:
        """The mean of each variable, whose values must be numbers."""
        return np.array([self.marginal(name).mean() for name in self.names])

    def var(self) -> Floats:
        return np.array([self.marginal(name).var() for name in self.names])

    def mode(self) -> tuple[Any, ...]:
        """The most probable combination of values, in the order of `names`."""
        places = np.unravel_index(self.probabilities.argmax(), self.probabilities.shape)
        return tuple(labels[place] for labels, place in zip(self.labels, places, strict=True))

    def expect(self, f: Callable[[Any], Any]) -> Any:
        """E[f(X)]. `f` gets one combination at a time, as a tuple of values in the order of `names`."""
        parameters.require_function(f)
        cells = zip(self.probabilities.flat, itertools.product(*self.labels), strict=True)
        return sum(probability * f(values) for probability, values in cells if probability)

    def sample(self, n: int, rng: Seed = None) -> Any:
        """Draw `n` rows, as a structured array with a field per variable."""
        require_count("n", n, least=0)
        cells = parameters.generator(rng).choice(self.probabilities.size, n, p=self.probabilities.reshape(-1))
        places = np.unravel_index(cells, self.probabilities.shape)
        columns = [labelling.as_array(labels)[each] for labels, each in zip(self.labels, places, strict=True)]
        return np.asarray(np.rec.fromarrays(columns, names=self.names))  # type: ignore[call-overload]

    def __repr__(self) -> str:
        shown = (labels if len(labels) < 7 else f"{len(labels)} values" for labels in self.labels)
        return f"JointTable({', '.join(f'{name}: {each}' for name, each in zip(self.names, shown, strict=True))})"

    def _listing(self) -> NotebookTable | None:
        if len(self.names) != 2:
            return None
        across = zip(self.labels[1], self.probabilities.T, strict=True)
        return NotebookTable(f"of {self.names[0]} (down) and {self.names[1]} (across)", [("", self.labels[0]), *across])

    def _axes(self, variables: Variables | None) -> list[int]:
        axes = [position_of(key, self.names) for key in _listed(self.names if variables is None else variables)]
        if len(set(axes)) < len(axes):
            raise EllipsaError("A variable is named twice. Name each once.")
        return axes

    def _summed(self, axes: Sequence[int]) -> Floats:
        """The table of these axes, in this order."""
        others = tuple(axis for axis in range(len(self.names)) if axis not in axes)
        return self.probabilities.transpose([*axes, *others]).sum(axis=tuple(range(len(axes), len(self.names))))

    def _grouped(self, *groups: Variables) -> Floats:
        """The table with one axis for each group of variables."""
        axes = self._axes([key for group in groups for key in _listed(group)])
        return self._summed(axes).reshape([math.prod(len(self.labels[i]) for i in self._axes(each)) for each in groups])

    def _against_independence(self, a: Variables, b: Variables, given: Variables) -> tuple[Floats, Floats]:
        joint = self._grouped(given, a, b)
        totals = joint.sum(axis=(1, 2), keepdims=True)
        return joint, joint.sum(axis=2, keepdims=True) / np.where(totals, totals, 1) * joint.sum(axis=1, keepdims=True)

    def _over(self, axes: Sequence[int], table: Floats) -> Any:
        if len(axes) == 1:
            return Categorical(table, self.labels[axes[0]])
        return JointTable(table, [self.names[axis] for axis in axes], [self.labels[axis] for axis in axes])

    def _restricted(self, event: Any) -> tuple[list[int], Floats]:
        """The axes that `event` does not fix, and their table with zeros outside the event."""
        if not isinstance(event, Mapping):
            raise EllipsaError(
                f"Give the values as a dict by variable, such as {{{self.names[0]!r}: {self.labels[0][0]!r}}}."
            )
        table, axes = self.probabilities, list(range(len(self.names)))
        for axis, value in sorted(zip(self._axes(list(event)), event.values(), strict=True), key=lambda pair: -pair[0]):
            labels, several = self.labels[axis], isinstance(value, list | set | frozenset)
            for each in value if several else [value]:
                if each not in labels:
                    raise EllipsaError(f"{self.names[axis]} is never {each!r}. Its values are {labels!r:.200}.")
            if several:
                table = table * np.reshape([label in value for label in labels], (-1,) + (1,) * (table.ndim - axis - 1))
            else:
                table = np.asarray(table.take(labels.index(value), axis))
                axes.remove(axis)
        return axes, table

    def _columns(self, x: Any) -> Sequence[Any]:
        names = list(x) if isinstance(x, Mapping) else getattr(getattr(x, "dtype", None), "names", None)
        names = names or getattr(x, "column_names", getattr(x, "columns", None))
        if names is not None:
            present = dict(zip(self._axes(list(names)), names, strict=True))
            return [x[present[axis]] if axis in present else None for axis in range(len(self.names))]
        rows = np.asarray(x, None if isinstance(x, np.ndarray) else object)
        if rows.shape[-1:] != (len(self.names),):
            raise EllipsaError(f"x has shape {rows.shape}; give a value for each of {', '.join(self.names)}.")
        return [rows[..., axis] for axis in range(len(self.names))]


def require_table_fits(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_CELLS or len(shape) > MAX_VARIABLES:
        raise EllipsaError(
            f"The joint table would have {math.prod(shape):,} cells over {len(shape)} variables, and the limit is "
            f"10 million cells and {MAX_VARIABLES} variables. Keep fewer variables or values, or use fit.table."
        )


def _listed(variables: Variables) -> Sequence[ColumnKey]:
    return [variables] if isinstance(variables, str | int | np.integer) else variables


def _checked_names(names: Iterable[str] | None, count: int) -> tuple[str, ...]:
    listed = default_names(count) if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(listed) != count or len(set(listed)) != count or not count:
        raise EllipsaError(f"names is {listed}; give a different name to each of the {count} variables.")
    return tuple(listed)


def _from_cells(cells: Mapping[Any, float]) -> tuple[Floats, list[tuple[Any, ...]]]:
    keys = [key if isinstance(key, tuple) else (key,) for key in cells]
    if len(set(map(len, keys))) != 1:
        raise EllipsaError("probabilities needs a tuple with a value for every variable as each key.")
    columns = list(zip(*keys, strict=True))
    labels = [tuple(dict.fromkeys(column)) for column in columns]
    require_table_fits(list(map(len, labels)))
    table = np.zeros(list(map(len, labels)))
    places = tuple(labelling.positions(own, list(column)) for own, column in zip(labels, columns, strict=True))
    table[places] = parameters.numbers("probabilities", list(cells.values()))
    return table, labels
