"""How closely each column of a load follows from the others, by one linear model of all past loads."""

from collections.abc import Iterator, Sequence

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import finite, require
from ellipsa.linalg.shrinkage import ridged
from ellipsa.table_model.loads.profile import Profile, indicators
from ellipsa.table_model.loads.sample import Load
from ellipsa.values import Frozen

_MOST_FEATURES = 120
# As a share of each feature's variance. It keeps exact sums and lookups from taking huge coefficients.
_RIDGE = 0.01
# A column is watched if the others explain this share of its variance.
_EXPLAINED = 0.5


class Relations(Frozen):
    """The features are the scores of numbers, and an indicator for each common label."""

    names: tuple[str, ...]
    """The column of each feature."""
    means: Floats
    coefficients: Floats
    """(f, f): from centred features to what the other columns leave unexplained of each."""
    watched: tuple[str, ...]

    def misfits(self, profiles: Sequence[Profile], load: Load) -> Iterator[tuple[str, Floats]]:
        """For each watched column, the size of each row's residual, or NaN for a gap."""
        if self.watched:
            features = _features([each for each in profiles if each.name in self.names], load) - self.means
            sizes = np.where(np.isnan(features), np.nan, np.abs(np.nan_to_num(features) @ self.coefficients))
            for name in self.watched:
                yield name, sizes[:, _positions(self.names, name)].sum(axis=1)

    def partners(self, name: str) -> list[str]:
        """The one or two columns that say most about this one."""
        sizes = np.abs(self.coefficients[:, _positions(self.names, name)]).max(axis=1)
        sizes[_positions(self.names, name)] = 0
        ranked = [self.names[at] for at in np.argsort(-sizes) if sizes[at] > sizes.max() / 3]
        return list(dict.fromkeys(ranked))[:2]

    def check(self) -> None:
        finite(self, means=(len(self.names),), coefficients=(len(self.names),) * 2)
        require(set(self.watched) <= set(self.names), "a relation is of an unknown column")


def feature_names(profiles: Sequence[Profile]) -> tuple[str, ...]:
    return tuple(each.name for each in profiles for _ in (each.labels if each.kind == "text" else " "))


def fit_relations(profiles: Sequence[Profile], loads: Sequence[Load]) -> tuple[Relations, list[Relations]]:
    """The relations in all the loads, and for each load those in the others, by which it is measured fairly."""
    steady = sorted((each for each in profiles if each.role == "steady" and each.kind != "date"), key=_rank)
    kept = set(feature_names(steady)[:_MOST_FEATURES])
    used = [each for each in profiles if each.name in kept]
    names = feature_names(used)
    totals = np.zeros((2, len(names)))
    for load in loads:
        features = _features(used, load)
        totals += np.nansum(features, axis=0), np.sum(~np.isnan(features), axis=0)
    means = totals[0] / np.maximum(totals[1], 1)
    scatters = [(centred := np.nan_to_num(_features(used, load) - means)).T @ centred for load in loads]
    scatter = np.sum(scatters, axis=0)
    ridge = ridged(scatter, _RIDGE) - scatter
    coefficients = _coefficients(scatter + ridge, names)
    left = np.einsum("ij,ij->j", coefficients, scatter @ coefficients)
    # With few rows for each feature, anything seems explained.
    enough = sum(len(load.keys) for load in loads) > 10 * len(names)
    watched = tuple(
        name
        for name in dict.fromkeys(names)
        if enough and left[at := _positions(names, name)].sum() < (1 - _EXPLAINED) * np.diag(scatter)[at].sum()
    )
    whole = Relations(names, means, coefficients, watched)
    if len(loads) == 1 or not watched:
        return whole, [whole] * len(loads)
    return whole, [whole._replace(coefficients=_coefficients(scatter - own + ridge, names)) for own in scatters]


def _rank(profile: Profile) -> tuple[bool, str]:
    return not profile.continuous, profile.name


def _positions(names: Sequence[str], name: str) -> Integers:
    return names.index(name) + np.arange(names.count(name))


def _features(profiles: Sequence[Profile], load: Load) -> Floats:
    columns = [np.zeros((0, len(load.keys)))]
    for each in profiles:
        if each.name not in load.sums:
            columns.append(np.full((len(feature_names([each])), len(load.keys)), np.nan))
        elif each.kind == "text":
            columns.append(indicators(each, load.cells))
        else:
            columns.append(each.scores(load.cells.numbers(each.name))[None])
    return np.concatenate(columns).T


def _coefficients(scatter: Floats, names: Sequence[str]) -> Floats:
    """With P the precision matrix, the residual of the features B given the rest is x P[:, B] inv(P[B, B])."""
    sizes = np.sqrt(np.outer(np.diag(scatter), np.diag(scatter)))
    precision = np.linalg.inv(scatter / sizes) / sizes
    same = np.equal.outer(np.array(names, object), np.array(names, object)).astype(bool)
    return precision @ np.linalg.inv(precision * same)
