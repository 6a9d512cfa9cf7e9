"""A file that a release saved opens, whole, in every later release."""

import importlib
import inspect
import json
import pkgutil

import numpy as np
import pytest

import ellipsa as el
from ellipsa.storage import archive, catalogue, distribution_rules, kinds, objects, versions
from ellipsa.values import Fitted
from scripts import make_fixtures
from scripts.make_fixtures import FIXTURES, answers, examples

# Lines are derived from a kernel density or a mixture.
NEVER_SAVED = {"KernelLine", "MixtureLine"}
# A format 1 table model has its rows' scores calibrated afresh when it is loaded.
RECALIBRATED = {"format-1": ("score", "p_value")}


def subclasses(cls):
    return {each for child in cls.__subclasses__() for each in (child, *subclasses(child))}


def check_folder(folder):
    models = sorted(folder.glob("*.ellipsa"))
    assert models
    for path in models:
        given = answers(el.load(path))
        for question, expected in json.loads(path.with_suffix(".json").read_text()).items():
            if path.name.startswith("table") and question in RECALIBRATED.get(folder.name, ()):
                assert len(given[question]) == len(expected) and np.all(np.isfinite(given[question]))
            elif expected and isinstance(expected[0], str):
                assert given[question] == expected, f"{path.name}: {question}"
            else:  # another CPU or BLAS rounds differently
                np.testing.assert_allclose(given[question], expected, 1e-7, 1e-10, err_msg=f"{path.name}: {question}")


def test_every_model_class_is_listed_or_excluded():
    for module in pkgutil.walk_packages(el.__path__, "ellipsa."):
        if module.name.split(".")[1] in ("analyses", "fit", "table_model", "models", "distributions", "linalg"):
            importlib.import_module(module.name)
    own = {cls for cls in subclasses(Fitted) if cls.__module__.startswith("ellipsa.")}
    listed = {kind.cls for kind in catalogue.KINDS.values()}
    unlisted = {cls.__name__ for cls in own - listed if not inspect.isabstract(cls)}
    assert unlisted == NEVER_SAVED, "list it in the KINDS of its area in storage/"
    assert all(catalogue.name_of(kind.cls) == name for name, kind in catalogue.KINDS.items())


def test_the_examples_hold_every_kind():
    held = {record["kind"] for model in examples().values() for record in objects.flatten(model)[0]}
    assert held == catalogue.KINDS.keys()


def layout(records):
    return {(record["kind"], field) for record in records for field in record["fields"]}


def test_states_change_only_with_a_new_version():
    folder, frozen = FIXTURES / f"format-{versions.VERSION}", set()
    if not folder.exists():
        pytest.skip("this format is not frozen yet")
    for path in folder.glob("*.ellipsa"):
        with archive.opened(str(path)) as source:
            frozen |= layout(source.manifest()["objects"])
    current = layout(record for model in examples().values() for record in objects.flatten(model)[0])
    assert current == frozen, "raise VERSION and add a migration step: see docs/model-files.md"


@pytest.mark.parametrize("version", range(1, versions.VERSION + 1))
def test_the_files_of_every_version_give_their_answers(version):
    folder = FIXTURES / f"format-{version}"
    if version == versions.VERSION and not folder.exists():
        pytest.skip("this format is not frozen yet: run `python -m scripts.make_fixtures` before a release")
    check_folder(folder)


def test_fresh_fixtures_pass_and_a_changed_answer_fails(tmp_path):
    make_fixtures.write_fixtures(folder := tmp_path / "fixtures")
    check_folder(folder)
    el.save(el.Beta(2, 5.00001), folder / "beta.ellipsa")
    with pytest.raises(AssertionError, match="beta"):
        check_folder(folder)


def test_migrations_run_in_order(editable, monkeypatch):
    def renaming(old, new):
        return {"Normal": lambda state: {new if name == old else name: part for name, part in state.items()}}

    file, start = editable(el.Normal(1, 2)), versions.VERSION
    file.root["fields"]["sd"] = file.root["fields"].pop("sigma")
    monkeypatch.setattr(versions, "VERSION", start + 2)
    steps = {start + 1: renaming("scale", "sigma"), start: renaming("sd", "scale")}
    monkeypatch.setattr(distribution_rules, "MIGRATIONS", steps)
    assert file.load().sigma == 2


def test_a_retired_kind_is_read_only_from_its_own_format_and_only_as_a_part(editable, monkeypatch):
    file, start = editable(el.Normal(1, 2)), versions.VERSION
    file.manifest["objects"].insert(0, {"kind": "Spread", "fields": {"sd": 3.0}})
    file.root["fields"]["sigma"] = {"object": 0}
    steps = {"Spread": kinds.retired, "Normal": lambda state: el.Normal(state["mu"], state["sigma"].sd)}
    monkeypatch.setattr(distribution_rules, "MIGRATIONS", {start: steps})
    with pytest.raises(el.EllipsaError, match="not a kind"):
        file.load()
    monkeypatch.setattr(versions, "VERSION", start + 1)
    assert file.load().sigma == 3
    file.manifest["objects"].pop()
    with pytest.raises(el.EllipsaError, match="only a part"):
        file.load()


def test_an_explicit_state_is_stored_in_place_of_the_fields(path, monkeypatch):
    def state(self):
        return {"shapes": tuple({"log": np.log([each])} for each in (self.a, self.b))}

    def from_state(cls, state):
        return cls(*(np.exp(each["log"][0]) for each in state["shapes"]))

    monkeypatch.setattr(el.Beta, "state", state, raising=False)
    monkeypatch.setattr(el.Beta, "from_state", classmethod(from_state), raising=False)
    el.save(el.Beta(2, 6), path)
    with archive.opened(str(path)) as source:
        assert layout(source.manifest()["objects"]) == {("Beta", "shapes")}
    assert el.load(path).mean() == pytest.approx(0.25)
