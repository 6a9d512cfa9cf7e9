"""A check as JUnit XML, which CI servers show as a list of tests."""

from collections.abc import Sequence
from xml.etree import ElementTree

from ellipsa.report.wording import shown
from ellipsa.table_model.loads.problems import Problem


def junit_xml(table: str, columns: Sequence[str], problems: Sequence[Problem]) -> bytes:
    """A test for the load as a whole and one for each column. Their names are the same each night."""
    cases: dict[str | None, list[Problem]] = {name: [] for name in (None, *columns)}
    for problem in problems:
        cases.setdefault(problem.column, []).append(problem)
    counts = {"tests": str(len(cases)), "failures": str(sum(map(bool, cases.values()))), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=f"ellipsa check {shown(table)}")
    for column, found in cases.items():
        name = "the load" if column is None else f"column {shown(column)}"
        case = ElementTree.SubElement(suite, "testcase", classname="ellipsa.check", name=name)
        if found:
            details = [shown(each.detail) for each in found]
            failure = ElementTree.SubElement(case, "failure", message="; ".join(details), type=found[0].kind)
            failure.text = "\n".join(details)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
