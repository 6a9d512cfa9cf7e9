"""Bayes classifiers against scikit-learn's discriminant analysis and naive Bayes."""

import warnings
from functools import partial

import numpy as np

import ellipsa as el
from benchmarks.harness import data_folder, figure, optional, race, seconds


def _peers():
    analysis = optional("sklearn.discriminant_analysis")
    return {
        "full": {"QDA": partial(analysis.QuadraticDiscriminantAnalysis, tol=1e-14)},
        "tied": {"LDA": analysis.LinearDiscriminantAnalysis},
        "diagonal": {"naive Bayes": optional("sklearn.naive_bayes").GaussianNB},
    }


def _classes(n_rows, width, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    return rng.normal(size=(n_rows, width)) + 0.7 * rng.normal(size=(n_classes, width))[y], y


def _ours(X, y, *options, **keywords):
    return el.fit.classifier(X, y, *options, **keywords).predict_proba(X)


def _theirs(peer, X, y):
    return peer().fit(X, y).predict_proba(X)


def _timed_peers(shape, X, y):
    return {name: seconds(partial(_theirs, peer, X, y), budget=0.3) for name, peer in _peers()[shape].items()}


def speed_classifiers():
    X, y = _classes(1_000_000, 16, 8)
    for shape in ("tied", "diagonal", "full"):
        peers = _timed_peers(shape, X, y)
        race(f"Classifier, {shape}, fit and probabilities, 1M x 16, 8 classes", partial(_ours, X, y, shape), peers, 10)
    race("The same from a pandas frame", partial(_ours, optional("pandas").DataFrame(X), y, "full"), peers, 10)
    race("The same from float32", partial(_ours, X.astype(np.float32), y, "full"), peers, 10)
    race("The same with the default average of densities", partial(_ours, X, y), peers, 1)
    X += np.random.default_rng(1).standard_t(3, size=(len(X), 1))
    peers = _timed_peers("diagonal", X, y)
    race("Classifier, diagonal, on correlated columns with heavy tails", partial(_ours, X, y, "diagonal"), peers, 10)


def speed_classifiers_small():
    X, y = _classes(200, 4, 3)
    for shape in ("tied", "diagonal", "full"):
        peers = _timed_peers(shape, X, y)
        plain = partial(_ours, X, y, shape, "mle", calibrate=False)
        race(f"Classifier, {shape}, fit and probabilities, 200 x 4", plain, peers)
        race("The same with shrinkage and calibration by cross-validation", partial(_ours, X, y, shape), peers)


def _log_loss(probabilities_of, y):
    """Five-fold, with the fold the row's position modulo 5. A peer that refuses the table scores infinity."""
    total = 0.0
    for held in np.arange(len(y)) % 5 == np.arange(5)[:, None]:
        try:
            total -= np.log(probabilities_of(~held, held)[np.arange(held.sum()), y[held]].clip(1e-15)).sum()
        except np.linalg.LinAlgError:
            return np.inf
    return total / len(y)


def _compare_log_loss(name, table, y):
    """The peers get categories as indicator columns."""
    numbers = optional("pandas").get_dummies(table, drop_first=True).to_numpy(float)
    ours = _log_loss(lambda fit, new: el.fit.classifier(table[fit], y[fit]).predict_proba(table[new]), y)
    with warnings.catch_warnings(action="ignore"):
        losses = {
            label: _log_loss(
                lambda fit, new, peer=peer: peer().fit(numbers[fit], y[fit]).predict_proba(numbers[new]), y
            )
            for peers in _peers().values()
            for label, peer in peers.items()
        }
    best = min(losses, key=losses.get)
    peer, ratio = f"{best} {losses[best]:.4f}", ours / losses[best]
    figure(f"Classifier log-loss, {name}", f"{ours:.4f}", "under 1.05x", ratio < 1.05, peer, f"{ratio:.2f}x")


def quality_classifiers():
    pandas = optional("pandas")

    def compare(name, table, target):
        _compare_log_loss(name, table.drop(columns=target), pandas.factorize(table[target], sort=True)[0])

    for name in ("iris", "wine", "wdbc", "digits"):
        table = pandas.read_csv(data_folder() / f"{name}.csv")
        compare(name, table, table.columns[-1])
    penguins = pandas.read_csv(data_folder() / "penguins.csv").dropna()
    compare("penguins' species, from the measurements", penguins.drop(columns=["island", "sex", "year"]), "species")
    compare("penguins' species, from every column", penguins, "species")
    compare("penguins' sex, from every column", penguins, "sex")
