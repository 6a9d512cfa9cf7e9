"""Each predictor refines the chance of a cell from the rest of its row. They are fitted, and apply, in this order."""

from ellipsa.table_model.cells.predictors import clashes, formulas, keys, loglinear, orders, regression
from ellipsa.table_model.cells.predictors.base import Predictor

# By the name under which each is saved.
PREDICTORS: dict[str, type[Predictor]] = {
    "regression": regression.Regression,
    "log-linear": loglinear.LogLinear,
    "formula": formulas.Formula,
    "keys": keys.Keys,
    "order": orders.Order,
    "clash": clashes.Clash,
}
FITS = (regression.fit, loglinear.fit, formulas.fit, keys.fit, orders.fit, clashes.fit)
