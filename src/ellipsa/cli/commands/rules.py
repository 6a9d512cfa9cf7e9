"""ellipsa rules"""

import os
import shlex
from collections import Counter
from pathlib import PurePath

from ellipsa.analyses.checking import Past
from ellipsa.cli.job import Job
from ellipsa.errors import EllipsaError
from ellipsa.report.summary import Section, Summary, tally
from ellipsa.report.wording import count
from ellipsa.storage import is_model_file
from ellipsa.table_model.rules.file import parse_rules
from ellipsa.table_model.rules.source import RulesText
from ellipsa.table_model.rules.writing import rules_text

_NAMES = {"min": "range", "max": "range", "conditions": "sum, product or ordering", "lookups": "lookup"}


def run(job: Job, source: str, output: str) -> Summary:
    job.begin([source])
    job.outputs.claim(output, (".toml",))
    if os.path.isfile(os.path.expanduser(output)):
        raise EllipsaError(f"{output} exists, and may hold your own rules. Choose another name, or delete it first.")
    past = (
        Past.of(job.load(source))
        if is_model_file(source)
        else Past.fit(job.open(source, keep_strays=True), None, job.report)
    )
    text = rules_text(past.history)
    with job.outputs.file(output) as file:
        file.write(text.encode())

    places = [rule.place for rule in parse_rules(RulesText(output, text)).rules]
    keys = [str(place[2] if place[0] == "columns" else place[0]) for place in places]
    kinds = Counter(_NAMES.get(key, key) for key in keys)
    return Summary(
        title=f"What rules does {PurePath(source).name} keep?",
        findings=[f"Learnt {count(len(keys), 'rule')}. Read them, and tighten or delete any."],
        key_figures=[(f"{len(keys):,}", "rules")],
        sections=[Section("Rules", listing=tally(("kind", "rules"), kinds))],
        hint=f"Use them as in: ellipsa screen NEW.csv --rules {shlex.quote(output)}",
        method="Each rule holds in all or nearly all of the rows. The file gives the counts.",
        facts={"n_rules": len(keys), "rules": output},
    )
