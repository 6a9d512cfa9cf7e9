"""The closed list of what a file may hold. A name here is for ever; the module that it points to may change."""

from ellipsa.errors import EllipsaError
from ellipsa.storage import column_rules, distribution_rules, model_rules, table_rules
from ellipsa.storage.kinds import Step

AREAS = (column_rules, distribution_rules, model_rules, table_rules)
KINDS = {name: kind for area in AREAS for name, kind in area.KINDS.items()}
_NAMES = {f"ellipsa.{kind.path}": name for name, kind in KINDS.items()}


def name_of(cls: type) -> str:
    name = _NAMES.get(f"{cls.__module__}.{cls.__qualname__}")
    if name is None:
        raise EllipsaError(f"A {cls.__name__} cannot be saved. A model file holds only ellipsa's own models.")
    return name


def steps_for(name: str, formats: range) -> list[Step]:
    """What brings a kind's state through these formats, in order."""
    steps = (area.MIGRATIONS.get(version, {}).get(name) for version in formats for area in AREAS)
    return [step for step in steps if step]
