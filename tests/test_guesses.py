import inspect
import pickle

import pytest

import ellipsa as el


@pytest.mark.parametrize(
    ("guess", "kind", "ours"),
    [
        (lambda: el.Gaussian, AttributeError, "MultivariateNormal or Normal or fit.gaussian"),
        (lambda: el.chi2, AttributeError, "ChiSquared"),
        (lambda: el.Binomail, AttributeError, "Binomial"),
        (lambda: el.fit.GaussianMixture, AttributeError, "mixture"),
        (lambda: el.Normal().rvs(3), AttributeError, "sample"),
        (lambda: el.Poisson(1).log_prob(3), AttributeError, "logpmf"),
        (lambda: el.Normal().loc, AttributeError, "mu"),
        (lambda: el.fit.mixture([1, 2], n_components=2), TypeError, "k="),
        (lambda: el.fit.mixture([1, 2], random_state=2), TypeError, "rng="),
        (lambda: el.Normal(0, scale=2), TypeError, "sigma="),
        (lambda: el.Normal().sample(size=2), TypeError, "n="),
    ],
)
def test_a_wrong_guess_is_told_our_word(guess, kind, ours):
    with pytest.raises(kind) as caught:
        guess()
    assert isinstance(caught.value, el.EllipsaError)
    assert set(str(caught.value).split(" Use ")[1].removesuffix(".").split(" or ")) == set(ours.split(" or "))


def test_a_keyword_like_none_of_ours_gets_the_list():
    with pytest.raises(TypeError, match="It takes a, b"):
        el.Beta(1, 2, validate=True)


def test_other_errors_pass_unchanged():
    with pytest.raises(TypeError, match="missing 1 required"):
        el.Beta(a=1)

    class Broken(el.Normal):
        __init__ = el.Normal.__init__

        @property
        def width(self):
            return self.mu.absent

    with pytest.raises(AttributeError, match="absent"):
        Broken().width  # noqa: B018
    assert not hasattr(el, "nothing") and not hasattr(el.Normal(), "nothing")


def test_public_functions_keep_their_identity_and_signature():
    assert pickle.loads(pickle.dumps(el.fit.mixture)) is el.fit.mixture
    assert list(inspect.signature(el.fit.mixture).parameters)[:2] == ["X", "k"]
    assert list(inspect.signature(el.Normal).parameters) == ["mu", "sigma"]
