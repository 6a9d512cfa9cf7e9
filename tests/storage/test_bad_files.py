import io
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import ellipsa as el
from ellipsa.storage import archive, versions
from scripts.make_fixtures import answers, examples

# Their arrays broadcast, so another shape is another valid distribution.
BROADCASTING = {"normal-batch", "dirichlet"}
# Nothing else in a file has these axes, so another length is another valid model.
FREE_AXES = {"clusters.means": 0, "scorer.informants": 1, ".reach": 0, "totals.parts": 0, "identifiers.taken": 0}
# Whole numbers that point at nothing: digits, hashes, and tags that are only compared with each other.
NOT_POSITIONS = {"decimals", "sums", "members"}


def arrays_in(value, place):
    """The name of each array in a piece of a manifest, with the path of fields that leads to it."""
    if isinstance(value, list):
        for item in value:
            yield from arrays_in(item, place)
    elif isinstance(value, dict) and "array" in value:
        yield value["array"], place
    elif isinstance(value, dict):
        for name, item in value.get("dict", value.items()):
            yield from arrays_in(item, f"{place}.{name}")


def refused(path, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.load(path)


def test_foreign_files(path, penguins_path):
    refused(path, "No such file")
    refused(path.parent, "Could not open")
    refused(penguins_path, "not an ellipsa model file")
    np.savez(npz := io.BytesIO(), a=np.ones(3))
    for contents in (b"", pickle.dumps(el.Normal()), npz.getvalue()):
        path.write_bytes(contents)
        refused(path, "not an ellipsa model file")
    with zipfile.ZipFile(path, "w") as container:
        container.writestr("manifest.json", '{"manifest_version": 3}')
    refused(path, "not an ellipsa model file")


def test_a_newer_file_asks_for_an_upgrade(editable):
    file = editable(el.Normal())
    file.manifest["version"] = versions.VERSION + 1
    file.root["kind"] = "SomethingNew"
    with pytest.raises(el.EllipsaError, match=r"newer .* Upgrade"):
        file.load()


def test_a_cut_or_changed_byte_is_refused_or_harmless(path, rng):
    model = examples()["gaussian"]
    el.save(model, path)
    whole = path.read_bytes()
    for end in range(2, len(whole), 53):
        path.write_bytes(whole[:end])
        refused(path, "damaged")
    for position in range(0, len(whole), 7):
        changed = bytearray(whole)
        changed[position] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        try:
            loaded = el.load(path)
        except el.EllipsaError:
            continue
        assert answers(loaded) == answers(model)


def test_an_array_of_another_shape_or_type_is_refused(editable, monkeypatch):
    tried = set()  # the table models share most fields
    for name, model in examples().items():
        file = editable(model)
        places = [each for record in file.manifest["objects"] for each in arrays_in(record["fields"], record["kind"])]
        for key, place in [] if name in BROADCASTING else places:
            array, case = file.arrays[key], (type(model), place, file.arrays[key].shape)
            if case in tried:
                continue
            tried.add(case)
            free = [axis for end, axis in FREE_AXES.items() if place.endswith(end)]
            longer = [
                np.concatenate([array, np.ones_like(array.take([0], axis))], axis)
                for axis in range(array.ndim)
                if array.size and axis not in free
            ]
            for changed in (*longer, array[None], np.ones_like(array, int if array.dtype == float else float)):
                # The archive passes on any array of these types, and packing hundreds of them each time is slow.
                with monkeypatch.context() as patch, pytest.raises(el.EllipsaError, match="damaged"):
                    patch.setattr(archive.Archive, "arrays", {**file.arrays, key: changed}.copy)
                    el.load(file.path)
                    pytest.fail(f"{name} took {changed.shape} for {key}, {array.shape}")
        with monkeypatch.context() as patch:
            patch.setattr(archive.Archive, "arrays", file.arrays.copy)
            assert type(el.load(file.path)) is type(model)


def test_a_density_whose_components_belong_to_no_mixture_is_refused(editable):
    file = editable(examples()["table"])
    (key,) = (each["fields"]["members"]["array"] for each in file.manifest["objects"] if each["kind"] == "TableDensity")
    with pytest.raises(el.EllipsaError, match="no component belongs to a mixture"):
        file.load(**{key: np.full_like(file.arrays[key], -1)})


def test_positions_out_of_range_are_refused(editable):
    for name in ("table-rules", "classifier-parzen", "linear"):
        file = editable(examples()[name])
        for record in file.manifest["objects"]:
            for field, value in record["fields"].items():
                array = file.arrays.get(value.get("array")) if isinstance(value, dict) else None
                if array is not None and array.dtype == int and array.size and field not in NOT_POSITIONS:
                    for shift in (-100, 100):
                        with pytest.raises(el.EllipsaError, match="damaged"):
                            file.load(**{value["array"]: array + shift})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda root: root.update(kind="os.system"), "not a kind of object"),
        (lambda root: root["fields"].pop("sigma"), "sigma"),
        (lambda root: root["fields"].update(cdf=1), "cdf"),
        (lambda root: root["fields"].update(sigma={"numpy": ["float64", -1]}), "sigma is -1"),
        (lambda root: root["fields"].update(sigma="1"), "sigma has the wrong type"),
        (lambda root: root["fields"].update(fit_info={"object": 0}), "not there"),
        (lambda root: root["fields"].update(mu={"array": "absent"}), "not there"),
        (lambda root: root["fields"].update(mu={"code": []}), "not a known type"),
        (lambda root: root.update(fields=[]), "damaged"),
    ],
)
def test_an_inconsistent_manifest_is_refused(change, message, editable):
    file = editable(el.Normal())
    change(file.root)
    with pytest.raises(el.EllipsaError, match=message):
        file.load()


def test_a_pickled_array_is_not_unpickled(editable):
    with pytest.raises(el.EllipsaError, match="does not hold float64"):
        editable(el.Normal([0.0, 1.0])).load(array_0=np.array([0.0, None]))


def test_stated_sizes_are_checked_before_allocating(editable, path):
    file = editable(el.Normal([0.0, 1.0]))
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
    )
    tracemalloc.start()
    with pytest.raises(el.EllipsaError, match="not as long as its header says"):
        file.load(array_0=header.getvalue())
    contents = bytearray(path.read_bytes())
    for size, message in ((3 * 10**9, "limit is 2 GB"), (10**9, "wrong size")):
        struct.pack_into("<I", contents, contents.rindex(b"PK\x01\x02") + 24, size)
        path.write_bytes(contents)
        refused(path, message)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_file_that_was_zipped_again_loads(editable):
    model = examples()["mixture"]
    assert answers(editable(model).load(zipfile.ZIP_DEFLATED)) == answers(model)
