"""Build the API reference from the docstrings, with pdoc: `python scripts/build_reference.py FOLDER`."""

import sys
from importlib import import_module
from pathlib import Path

from pdoc import doc, render

PUBLIC = ("ellipsa", "ellipsa.fit", "ellipsa.plot", "ellipsa.estimators")
# Classes that public calls return, and that users have no need to import.
RETURNED = {
    "ellipsa.analyses.description": ("Description",),
    "ellipsa.analyses.drifting": ("Drift",),
    "ellipsa.analyses.held_out": ("HeldOut",),
    "ellipsa.distributions.multivariate_normal": ("PrincipalAxes", "Ellipsoid"),
    "ellipsa.fit.one_variable.likelihood": ("LikelihoodFit",),
    "ellipsa.models.regression.base": ("Prediction",),
    "ellipsa.models.regression.bayesian": ("BayesianRegression",),
    "ellipsa.distributions.warped": ("Warped",),
    "ellipsa.models.regression.gaussian_process": ("GaussianProcess",),
    "ellipsa.models.regression.heteroscedastic": ("HeteroscedasticRegression",),
    "ellipsa.models.regression.linear": ("LinearRegression",),
    "ellipsa.table_model.filling.imputer": ("Imputation",),
}


def documented(name: str) -> doc.Module:
    source = import_module(name)
    # pdoc reads a module's dict, which does not hold a lazy name until it is used.
    vars(source).update({member: getattr(source, member) for member in getattr(source, "__all__", ())})
    module = doc.Module(source)
    if name in RETURNED:
        module.members = {member: module.members[member] for member in RETURNED[name]}
        module.submodules = []
    for owner in module.classes:
        # pdoc leaves out what comes from a base class with no page of its own, such as a distribution's quantiles.
        inherited = [each for (base, _), members in owner.inherited_members.items() for each in members if _ours(base)]
        owner.own_members, owner.inherited_members = [*owner.own_members, *inherited], {}
    return module


def _ours(module_name: str) -> bool:
    return module_name.partition(".")[0] == "ellipsa"


def build(folder: Path) -> None:
    render.configure(docformat="google", show_source=False)
    modules = {name: documented(name) for name in (*PUBLIC, *RETURNED)}
    files = {f"{name.replace('.', '/')}.html": render.html_module(module, modules) for name, module in modules.items()}
    for name, text in (
        files | {"index.html": render.html_index(modules), "search.js": render.search_index(modules)}
    ).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
