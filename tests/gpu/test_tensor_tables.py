"""Tensors as tables, and files sent to a device."""

import re
import sys

import numpy as np
import pandas as pd
import pytest

import ellipsa as el
from ellipsa import kernels
from ellipsa.cli import main
from ellipsa.tables.devices import on_device
from ellipsa.tables.opening import open_rows

GAUSSIAN = el.MultivariateNormal([0, 0], 1.0)


def test_blocks_cover_the_rows_in_order(tensor, rng, monkeypatch):
    monkeypatch.setattr("ellipsa.tables.tensor._MAPPED_CELLS", 14)
    monkeypatch.setattr("ellipsa.tables.tensor._SUMMARISED_CELLS", 30)
    values, weights = rng.normal(size=(40, 2)), rng.integers(3, size=40)
    values[33, 1] = np.nan
    rows, twin = open_rows(tensor(values), weights=tensor(weights)), open_rows(values, weights=weights)

    mapped = rows.map(lambda block: (block.values, block.weights))
    np.testing.assert_array_equal(kernels.to_host(mapped[0]), values)
    np.testing.assert_array_equal(kernels.to_host(mapped[1]), weights)
    assert rows.reduce(lambda block: [(block.start, block.complete)]) == [(0, True), (15, True), (30, False)]
    samples = [each.sample(9, np.random.default_rng(1)) for each in (rows, twin)]
    np.testing.assert_array_equal(samples[0].values, samples[1].values, strict=True)
    np.testing.assert_array_equal(samples[0].weights, samples[1].weights)
    filled = rows.filled(lambda block: np.full(block.values.shape, 9.0))
    np.testing.assert_array_equal(kernels.to_host(filled), np.nan_to_num(values, nan=9))


@pytest.mark.parametrize("kind", ["int64", "uint8", "bool", "float16", "bfloat16"])
def test_other_number_types(torch, tensor, kind):
    found = GAUSSIAN.logpdf(tensor([[0, 1], [1, 1]]).to(getattr(torch, kind)))
    np.testing.assert_allclose(kernels.to_host(found), GAUSSIAN.logpdf([[0, 1], [1, 1]]))


def test_one_row_no_rows_and_gradients(tensor):
    row = tensor([1.0, 2.0]).requires_grad_()
    assert GAUSSIAN.logpdf(row).item() == pytest.approx(GAUSSIAN.logpdf([1, 2]))
    assert GAUSSIAN.logpdf(tensor(np.empty((0, 2)))).shape == (0,)


def test_columns_that_are_picked_or_encoded(torch, tensor, rng):
    values = np.column_stack([rng.normal(size=(30, 2)), rng.integers(1, 4, size=30)])
    np.testing.assert_allclose(
        el.fit.gaussian(tensor(values), weights=2).cov(), el.fit.gaussian(values, weights=2).cov()
    )
    mapped = open_rows(tensor(values), mixed=True, categorical=[2]).map(lambda block: block.values[:, 2])
    np.testing.assert_array_equal(mapped.cpu().numpy(), values[:, 2] - 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows / 0, "Row 0, column x0 is infinite"),
        (lambda rows: rows[None], r"shape \(1, 3, 2\)"),
        (lambda rows: rows[:, :1], "has 1 column"),
        (lambda rows: rows.to_sparse(), "dense"),
        (lambda rows: rows * 1j, "real numbers"),
        (lambda rows: rows.to("meta"), "cuda or cpu"),
    ],
)
def test_bad_tensors_name_their_fault(tensor, change, message):
    with pytest.raises(el.EllipsaError, match=message):
        GAUSSIAN.logpdf(change(tensor(np.ones((3, 2)))))


@pytest.fixture
def card(device, monkeypatch):
    """The name to give `on_device`, for which CPU tensors stand in where there is no card."""
    if device == "cpu":
        monkeypatch.setattr("ellipsa.tables.devices._card", lambda name: "cpu")
    return "cuda"


def test_a_file_is_worked_on_the_device_and_answered_on_the_host(card, device, rng, tmp_path):
    path = tmp_path / "rows.csv"
    np.savetxt(path, rng.normal(size=(60, 2)), delimiter=",", header="a,b", comments="")
    with on_device(card):
        assert open_rows(path).reduce(lambda block: block.values.device.type) == device
        found = el.fit.mixture(path, 1).logpdf(path)
    np.testing.assert_allclose(found, el.fit.mixture(path, 1).logpdf(path), strict=True)


def test_a_mixed_file_is_screened_and_imputed_on_the_device(card, penguins_path):
    with on_device(card):
        screened, imputed = el.screen(penguins_path), el.impute(penguins_path)
    np.testing.assert_allclose(screened["score"], el.screen(penguins_path)["score"], rtol=1e-6, atol=1e-9)
    assert imputed.table == el.impute(penguins_path).table


@pytest.mark.parametrize(
    "command",
    [
        ["screen", "{table}"],
        ["screen", "{table}", "--against", "{table}"],
        ["impute", "{table}"],
        ["predict", "{table}", "{table}", "--target", "species"],
        ["predict", "{table}", "{table}", "--target", "body_mass_g"],
        ["whiten", "{table}", "--ignore", "species,island,sex"],
    ],
    ids=" ".join,
)
def test_commands_write_the_same_table_from_the_device(card, penguins_path, tmp_path, command):
    arguments = [word.format(table=penguins_path) for word in command]
    for name in (card, "cpu"):
        assert main([*arguments, "--device", name, "-o", str(tmp_path / f"{name}.csv")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / f"{card}.csv"), pd.read_csv(tmp_path / "cpu.csv"))


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "mps", ""])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(el.EllipsaError, match="choose cpu, cuda"), on_device(name):
        pass


def test_a_gpu_that_is_absent_is_a_clear_error(torch, penguins_path, capsys):
    assert main(["screen", str(penguins_path), "--device", "cuda:99"]) == 2
    assert re.search("no (CUDA )?GPU", capsys.readouterr().err)


def test_only_a_gpu_needs_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with on_device("cpu"), pytest.raises(el.EllipsaError, match=r"ellipsa\[gpu\]"), on_device("cuda"):
        pass
