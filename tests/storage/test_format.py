"""A file that a release saved opens, whole, in every later release."""

import importlib
import inspect
import json
import pkgutil

import numpy as np
import pytest

import ellipsa as el
from ellipsa.storage import catalogue, objects, versions
from ellipsa.values import Frozen
from scripts import make_fixtures
from scripts.make_fixtures import FIELDS, FIXTURES, answers, examples

NEVER_SAVED = {
    "Fitted": "a base class",
    "File": "options for reading a table",
    "KernelLine": "derived from a kernel density",
    "MixtureLine": "derived from a mixture",
}


def subclasses(cls):
    return {each for child in cls.__subclasses__() for each in (child, *subclasses(child))}


def check_folder(folder):
    models = sorted(folder.glob("*.ellipsa"))
    assert models
    for path in models:
        given = answers(el.load(path))
        for question, expected in json.loads(path.with_suffix(".json").read_text()).items():
            if expected and isinstance(expected[0], str):
                assert given[question] == expected, f"{path.name}: {question}"
            else:  # another CPU or BLAS rounds differently
                np.testing.assert_allclose(given[question], expected, 1e-7, 1e-10, err_msg=f"{path.name}: {question}")


def test_every_immutable_class_is_listed_or_excluded():
    for module in pkgutil.walk_packages(el.__path__, "ellipsa."):
        if module.name.split(".")[1] in ("analyses", "fit", "table_model", "models", "distributions", "linalg"):
            importlib.import_module(module.name)
    own = {cls for cls in subclasses(Frozen) | {el.File} if cls.__module__.startswith("ellipsa.")}
    listed = {kind.cls for kind in catalogue.KINDS.values()}
    unlisted = {cls.__name__ for cls in own - listed if not inspect.isabstract(cls)}
    assert unlisted == NEVER_SAVED.keys(), "list it in storage/catalogue.py with its rule, or in NEVER_SAVED"
    assert all(catalogue.name_of(kind.cls) == name for name, kind in catalogue.KINDS.items())


def test_the_examples_hold_every_kind():
    held = {record["kind"] for model in examples().values() for record in objects.flatten(model)[0]}
    assert held == catalogue.KINDS.keys()


def test_fields_change_only_with_a_new_version_and_a_migration():
    recorded = json.loads(FIELDS.read_text())
    advice = "raise VERSION and add a migration in storage/versions.py, then run scripts/make_fixtures.py"
    assert make_fixtures.fields() == recorded.get(str(versions.VERSION)), advice
    assert list(recorded) == [str(version) for version in range(1, versions.VERSION + 1)]
    assert list(versions.MIGRATIONS) == list(range(1, versions.VERSION)), advice


@pytest.mark.parametrize("version", range(1, versions.VERSION + 1))
def test_the_files_of_every_version_give_their_answers(version):
    folder = FIXTURES / f"format-{version}"
    if version == versions.VERSION and not folder.exists():
        pytest.skip("this format is not frozen yet: run scripts/make_fixtures.py before a release")
    check_folder(folder)


def test_fresh_fixtures_pass_and_a_changed_answer_fails(tmp_path):
    make_fixtures.write_fixtures(folder := tmp_path / "fixtures")
    check_folder(folder)
    el.save(el.Beta(2, 5.00001), folder / "beta.ellipsa")
    with pytest.raises(AssertionError, match="beta"):
        check_folder(folder)


def test_migrations_run_in_order(editable, monkeypatch):
    def renaming(old, new):
        def migrate(records, arrays):
            records[-1]["fields"][new] = records[-1]["fields"].pop(old)
            return records

        return migrate

    file, start = editable(el.Normal(1, 2)), versions.VERSION
    renaming("sigma", "sd")(file.manifest["objects"], {})
    monkeypatch.setattr(versions, "VERSION", start + 2)
    monkeypatch.setattr(versions, "MIGRATIONS", {start: renaming("sd", "scale"), start + 1: renaming("scale", "sigma")})
    assert file.load().sigma == 2
