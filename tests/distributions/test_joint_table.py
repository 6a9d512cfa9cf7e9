import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ellipsa as el


@pytest.fixture
def urns():
    cards = el.Categorical({1: 1 / 8, 2: 4 / 8, 3: 3 / 8})
    balls = {card: el.Categorical({"white": p, "black": 1 - p}) for card, p in {1: 9 / 12, 2: 5 / 15, 3: 3 / 6}.items()}
    return el.JointTable.from_conditional(cards, balls, names=("card", "ball"))


@pytest.fixture
def three(rng):
    return el.JointTable(rng.dirichlet(np.ones(24)).reshape(2, 3, 4), names=("a", "b", "c"))


def test_sum_product_and_bayes_rules(urns):
    assert urns.pmf((1, "white")) == pytest.approx(3 / 32)
    assert urns.marginal("ball").pmf("white") == pytest.approx(43 / 96)
    posterior = urns.given({"ball": "white"})
    assert_allclose(posterior.probabilities, np.array([9, 16, 18]) / 43)
    assert posterior.mode() == urns.most_probable("card", {"ball": "white"}) == 3
    assert urns.mode() == (2, "black")


def test_events_of_several_values(urns):
    assert urns.probability({"card": [1, 3], "ball": "white"}) == pytest.approx(27 / 96)
    assert urns.given({"card": {1, 3}}).marginal("ball").pmf("white") == pytest.approx(27 / 48)


def test_pmf_takes_rows_and_sums_over_missing_cells(urns):
    frame = pd.DataFrame({"ball": ["white", "white", None, "green"], "card": [1, np.nan, 2, 1]})
    assert_allclose(urns.pmf(frame), [3 / 32, 43 / 96, 1 / 2, 0])
    assert_allclose(urns.pmf([(1, "white"), (None, None)]), [3 / 32, 1])


def test_marginals_and_conditionals_of_many_variables(three):
    table = three.probabilities
    assert_allclose(three.marginal("c", "a").probabilities, table.sum(axis=1).T)
    assert three.marginal(["c", 0]).names == ("c", "a")
    assert_allclose(three.given({"b": 2}).probabilities, table[:, 2] / table[:, 2].sum())
    assert_allclose(
        three.given({"a": 1, "c": [0, 3]}).marginal("c").pmf(3), table[1, :, 3].sum() / table[1, :, ::3].sum()
    )
    assert three.most_probable("c", {"a": 0}) == table[0].sum(axis=0).argmax()
    assert three.mean()[0] == pytest.approx(table[1].sum())


def test_information_obeys_the_chain_rules(three):
    def entropy(*names):
        return three.marginal(*names).entropy()

    assert three.conditional_entropy("a", "b") == pytest.approx(entropy("a", "b") - entropy("b"))
    assert three.mutual_information("a", ["b", "c"]) == pytest.approx(
        entropy("a") + entropy("b", "c") - three.entropy()
    )
    assert three.mutual_information("a", ["b", "c"], base=2) * math.log(2) == pytest.approx(
        three.mutual_information("a", "b") + three.mutual_information("a", "c", given="b")
    )


def test_a_chain_is_independent_given_its_middle(urns):
    chain = urns.extend("call", {"white": {"w": 0.9, "b": 0.1}, "black": {"b": 1.0}}, given="ball")
    assert chain.pmf((1, "white", "b")) == pytest.approx(3 / 320)
    assert chain.is_independent("card", "call", given="ball") and not chain.is_independent("card", "call")
    assert 0 <= chain.mutual_information("card", "call", given="ball") < 1e-30


def test_dependence_in_rare_cells_is_seen():
    assert not el.JointTable([[1 - 1e-12, 0], [0, 1e-12]]).is_independent(0, 1)
    assert el.JointTable(np.outer([1e-12, 1 - 1e-12], [0.3, 0.7])).is_independent(0, 1)


def test_conditionals_by_tuple_sequence_and_bernoulli(urns):
    rows = {key: el.Bernoulli(key[0] / 4) for key in itertools.product(*urns.labels)}
    joint = el.JointTable.from_conditional(urns, rows, names=("card", "ball", "bell"))
    assert joint.given({"card": 3, "ball": "black"}).pmf(1) == pytest.approx(0.75)
    for table in ([[1, 0], [0.2, 0.8]], el.Categorical([[1, 0], [0.2, 0.8]])):
        assert el.JointTable.from_conditional([0.5, 0.5], table).pmf((1, 1)) == pytest.approx(0.4)
    assert el.JointTable({("x", 1): 0.25, ("y", 2): 0.75}, ("s", "t")).given({"t": 2}).mode() == "y"


def test_draws_are_a_table_that_fits_back(urns):
    assert el.kl(el.fit.joint(urns.sample(20_000, rng=0)), urns) < 5e-4


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda urns: el.JointTable([[0.5, 0], [0.5, 0]]).given({1: 1}), "impossible"),
        (lambda urns: urns.given({"ball": "green"}), "ball is never 'green'"),
        (lambda urns: urns.given({"card": 1, "ball": "white"}), "Every variable"),
        (lambda urns: urns.given("white"), "dict"),
        (lambda urns: urns.marginal("colour"), "card, ball"),
        (lambda urns: urns.mutual_information("card", "card"), "twice"),
        (lambda urns: urns.mean(), "not numbers"),
        (lambda urns: urns.extend("next", {1: [1.0]}, given="card"), "no distribution for 2"),
        (lambda urns: urns.extend("ball", {}), "different name"),
        (lambda urns: el.JointTable(np.broadcast_to(1e-12, (10**4,) * 3)), "10 million"),
    ],
)
def test_errors_name_the_cause(urns, ask, message):
    with pytest.raises(el.EllipsaError, match=message):
        ask(urns)


def test_a_frames_labels_count_as_they_are_however_many():
    frame = pd.DataFrame({"word": ["NA", "na", *map(str, range(298))], "odd": [0, 1] * 150})
    joint = el.fit.joint(frame)
    assert joint.marginal("word").entropy() == pytest.approx(np.log(300))
    assert joint.expect(lambda values: values[1]) == pytest.approx(0.5)
