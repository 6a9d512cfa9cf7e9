import datetime
import enum
import zoneinfo

import numpy as np
import pandas as pd
import pytest

import ellipsa as el
from ellipsa.storage import archive, is_model_file
from scripts.fixtures.distributions import LABELS
from scripts.make_fixtures import answers, examples

SEOUL = zoneinfo.ZoneInfo("Asia/Seoul")


def reloaded(model, path):
    el.save(model, path)
    return el.load(path)


def test_every_example_answers_identically_and_saves_to_the_same_bytes(path):
    for name, model in examples().items():
        loaded = reloaded(model, path)
        written = path.read_bytes()
        assert type(loaded) is type(model) and repr(loaded) == repr(model), name
        np.testing.assert_equal(answers(loaded), answers(model), name)
        el.save(loaded, path)
        assert path.read_bytes() == written, name


def test_a_loaded_table_model_draws_the_same_rows_and_is_read_only(path):
    model = examples()["table"]
    loaded = reloaded(model, path)
    assert loaded.sample(50, rng=1).equals(model.sample(50, rng=1))
    with pytest.raises(ValueError, match="read-only"):
        loaded.conditions[0] = 1


AWKWARD = {
    "plain": lambda x: x,
    "one column": lambda x: x[:, :1],
    "wide": lambda x: x[:6].repeat(3, axis=1) ** np.tile([1, 2, 3], 3),
    "constant and duplicate": lambda x: np.column_stack([x, x[:, 0], np.ones(len(x))]),
    "all equal": np.ones_like,
    "huge and tiny": lambda x: x * [1e150, 1e-150, 1],
    "gaps": lambda x: np.where(x > 1, np.nan, x),
    "an empty column": lambda x: x * [1, np.nan, 1],
    "categories alone": lambda x: {"a": ["u" if each > 0 else "v" for each in x[:, 0]], "b": x[:, 1] > 0},
    "mixed": lambda x: {"a": x[:, 0], "b": x[:, 1] > 0, "c": (x[:, 2] * 99).astype(int).astype("M8[D]")},
}
FITS = {
    "table": (lambda X, y: el.fit.table(X), "logpdf"),
    "gaussian": (lambda X, y: el.fit.gaussian(X), "logpdf"),
    "mixture": (lambda X, y: el.fit.mixture(X, 2, "tied"), "logpdf"),
    "kde": (lambda X, y: el.fit.kde(X), "logpdf"),
    "whitening": (lambda X, y: el.fit.whitening(X), "transform"),
    "components": (lambda X, y: el.fit.whitening(X, "pca", n_components=1), "transform"),
    "classifier": (lambda X, y: el.fit.classifier(X, y > np.median(y)), "predict_log_proba"),
    "parzen": (lambda X, y: el.fit.classifier(X, y > np.median(y), "parzen"), "predict_log_proba"),
    "linear": (el.fit.linear, "predict"),
    "bayesian": (el.fit.bayesian, "predict"),
    "heteroscedastic": (lambda X, y: el.fit.heteroscedastic(X, y, noise="spline"), "predict"),
}


@pytest.mark.parametrize("kind", FITS)
def test_whatever_can_be_fitted_can_be_saved(kind, path, rng):
    (fit, method), saved = FITS[kind], 0
    for name, make in AWKWARD.items():
        X = make(rng.normal(size=(40, 3)))
        try:
            model = fit(X, rng.normal(size=6 if name == "wide" else 40))
        except el.EllipsaError:
            continue
        np.testing.assert_equal(getattr(reloaded(model, path), method)(X), getattr(model, method)(X), name)
        saved += 1
    assert saved >= 4


def test_labels_keep_their_value_and_type(path):
    labels = (
        *LABELS,
        *("\ud800", (np.int8(3), np.float32(0.1), np.str_("é"), np.datetime64("2020-01-01T00:00:00.000000001"))),
        *(pd.Timestamp("2021-01-01 00:00:00.000000001", tz=SEOUL), pd.Timedelta(1), pd.Period("2020Q3")),
        *(pd.Interval(0.5, 1.5), pd.Interval(pd.Timestamp("2020"), pd.Timestamp("2021"), "left")),
        datetime.datetime(2022, 1, 1, tzinfo=SEOUL),
    )
    loaded = reloaded(el.Categorical.from_logits(np.zeros(len(labels)), labels), path).labels
    assert loaded == labels
    assert [repr(each) for each in loaded if type(each) is not frozenset] == [
        repr(each) for each in labels if type(each) is not frozenset
    ]


def test_an_enumeration_of_numbers_or_text_is_saved_as_its_values(path):
    size, colour = enum.IntEnum("Size", "small"), enum.StrEnum("Colour", "red")
    assert reloaded(el.Categorical({size.small: 0.25, colour.red: 0.75}), path).pmf(colour.red) == 0.75


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (el.Categorical({enum.Enum("Suit", "clubs").clubs: 1.0}), "label .* is a Suit"),
        ({"mu": 0}, "dict cannot be saved"),
        (type("Mine", (el.Normal,), {"__init__": el.Normal.__init__})(), "Mine cannot be saved"),
        (el.Normal()._replace(sigma=np.float64(-1)), "would not load again"),
        (el.Normal()._replace(mu=np.broadcast_to(0.0, 10**4)), "limit is"),
    ],
)
def test_a_refused_save_leaves_the_earlier_file(model, message, path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 10**4)
    el.save(el.Beta(1, 2), path)
    with pytest.raises(el.EllipsaError, match=message):
        el.save(model, path)
    assert el.load(path).b == 2
    assert list(path.parent.iterdir()) == [path]


def test_a_model_file_is_known_under_any_name(tmp_path, penguins_path):
    el.save(el.Normal(), tmp_path / "model")
    assert is_model_file(tmp_path / "model") and is_model_file(tmp_path / "absent.ellipsa")
    assert not is_model_file(penguins_path) and not is_model_file(tmp_path)
