"""ellipsa predict"""

from collections import Counter
from functools import partial
from typing import Any

from ellipsa.analyses.prediction import Predictor, predictor
from ellipsa.arrays import Floats
from ellipsa.cli.cells import Head, value_counts
from ellipsa.cli.job import Job
from ellipsa.errors import require_share
from ellipsa.report import charts
from ellipsa.report.summary import Listing, Section, Summary, tally
from ellipsa.report.wording import count, number, percent
from ellipsa.tables.formats.writing import with_columns
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block


def run(job: Job, train: str, new: str, target: str, level: float, output: str | None) -> Summary:
    require_share("--level", level)
    job.begin([train, new], [output])
    training = job.open(train, target=target, target_kind="auto", keep_strays=True)
    rows = job.open(new, like=training.schema, ignore=(), categorical=(), keep_strays=True)
    job.outputs.expect(output, rows.n_rows)
    chosen = predictor(training, target, level=level, rng=job.options.rng, progress=job.report)

    write, first = job.outputs.table(output, rows.layout), Head(job.options.n_listed)
    classes, by_class = chosen.target.kind == "category", Counter[str]()
    for predicted, cells in job.stream(rows, partial(_predict_block, chosen, output is not None), "Predicting"):
        write(cells)
        first.add(predicted)
        if classes:
            by_class += value_counts(predicted["prediction"])

    held = chosen.held_out
    if held.accuracy is not None:
        score = percent(held.accuracy), "of held-out rows right"
        trial = f"it was right for {score[0]}"
    else:
        score = number(held.rmse) + " days" * (chosen.target.kind == "date"), "typical error on held-out rows"
        trial = f"its typical error (root mean square) was {score[0]}"
    holders = f"{percent(level)} {'sets of classes' if classes else 'intervals'}"
    tails = (
        ""
        if held.below is None or held.above is None
        else f" It lay below for {percent(held.below)} and above for {percent(held.above)}."
    )
    return Summary(
        title=f"What is {target} likely to be in {new}?",
        findings=[
            f"Predicted {target} for {count(rows.n_rows)}. The model: {chosen.name}.",
            f"On {count(held.n_rows, 'held-out row')} of {train}, {trial}, "
            f"and its {holders} held the truth {percent(held.coverage)} of the time.{tails}",
        ],
        key_figures=[(f"{rows.n_rows:,}", "rows predicted"), score, (percent(held.coverage), f"covered by {holders}")],
        sections=[
            _models(chosen),
            Section("Rows by predicted class", listing=tally(("class", "rows"), by_class))
            if classes or not job.options.n_listed
            else charts.intervals("The predictions", chosen.target, partial(_estimates, first.table), level),
            Section(
                "The first predictions",
                "Each p_ column is the probability of a class."
                if classes
                else f"The truth lies between lower and upper {percent(level)} of the time. sd_noise is the scatter "
                "that more rows would not remove, and sd_model the doubt that they would.",
                listing=first.listing(digits=3 if classes else 5),
            ),
        ],
        hint=None if output else "Add -o FILE to write the predictions.",
        method=(
            f"Several models learn {target} from the other columns of {train}. Each is scored on held-out rows, which "
            "it has not seen, and the best makes the predictions."
        ),
        notes=(*(chosen.fit_info.notes if chosen.fit_info else ()), *rows.layout.stray_notes),
        facts={
            "n_rows": rows.n_rows,
            "target": target,
            "kind": chosen.target.kind,
            "level": level,
            "model": chosen.name,
            "held_out": held.__getstate__(),
            "scores": chosen.scores,
            "predictions": first.table.to_pylist(),
        },
    )


def _predict_block(chosen: Predictor, with_cells: bool, block: Block) -> tuple[Any, Any]:
    assert block.cells is not None
    predicted = chosen.predict_block(block)
    return predicted, with_columns(block.cells(), predicted, "predict_") if with_cells else None


def _estimates(predicted: Any) -> Floats:
    return open_rows(predicted.select(["prediction", "lower", "upper"]), mixed=True).collect().values


def _models(chosen: Predictor) -> Section:
    ranked = sorted(chosen.scores.items(), key=lambda each: each[1])
    rows = [(name, number(loss)) for name, loss in ranked]
    explanation = "Log loss measures how surprised a model was by the held-out rows. Lower is better."
    return Section("Models tried", explanation, listing=Listing(("model", "held-out log loss"), rows, (1,)))
