import io
import json
import zipfile

import numpy as np
import pytest

import ellipsa as el


class Editable:
    """A saved model taken apart, to be put together again with valid checksums."""

    def __init__(self, model, path):
        el.save(model, path)
        self.path = path
        with np.load(path) as contents:
            self.manifest = json.loads(contents["manifest.json"])
            self.arrays = {name: contents[name] for name in contents if name != "manifest.json"}

    @property
    def root(self):
        return self.manifest["objects"][-1]

    def load(self, compression=zipfile.ZIP_STORED, **changed):
        """Arrays in `changed` take the place of the saved ones, and may be given as bytes."""
        with zipfile.ZipFile(self.path, "w", compression) as container:
            container.writestr("manifest.json", json.dumps(self.manifest))
            for name, array in {**self.arrays, **changed}.items():
                if not isinstance(array, bytes):
                    np.save(buffer := io.BytesIO(), array)
                    array = buffer.getvalue()
                container.writestr(f"{name}.npy", array)
        return el.load(self.path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ellipsa"


@pytest.fixture
def editable(path):
    return lambda model: Editable(model, path)
