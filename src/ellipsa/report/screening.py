"""The sections that tell of a screened table: its likely errors by pattern, and then its unusual rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ellipsa.analyses.flags import Flags
from ellipsa.analyses.patterns import LIKELY, Errors, Pattern
from ellipsa.report.charts import p_values
from ellipsa.report.summary import Cell, Chart, Listing, Section, tally
from ellipsa.report.wording import chance, contrasted, count, shown, sureness
from ellipsa.tables.rows import Rows

_MOST_PICTURED = 12
_MOST_GROUPS = 10
_MOST_BESIDE = 3
# One error in five cells still repays a look at each.
_WORTH_A_LOOK = 0.2
# A category with fewer levels says little about which row is meant.
_NAMING_LEVELS = 20


@dataclass(frozen=True)
class Teller:
    """Rows are shown counted from 1."""

    rows: Rows
    label: str | None
    """The column that names the rows."""
    naming: Sequence[str]
    """The columns that hold identifiers or short names."""
    n_printed: int
    n_listed: int

    def sections(self, errors: Errors, flags: Flags, first: Sequence[dict[str, Any]], with_page: bool) -> list[Section]:
        """Those that only a page shows take another pass over the table."""
        return [
            Section("Likely errors", lines=self._printed(errors.patterns), terminal_only=True),
            *(self._for_page(errors.patterns) if with_page else ()),
            self._doubts(first),
            self._groups(flags),
            self._unusual(flags),
        ]

    def _for_page(self, patterns: Sequence[Pattern]) -> list[Section]:
        from ellipsa.report.evidence import evidence_charts  # Matplotlib is slow to import

        if not self.n_listed:
            return [Section("Likely errors", lines=[f"{each.description}." for each in patterns], page_only=True)]
        pictured = patterns[:_MOST_PICTURED]
        parts = [self._pictured(*each) for each in zip(pictured, evidence_charts(self.rows, pictured), strict=True)]
        explanation = "Each is more probably wrong than right. Row 1 is the first below the header."
        return [
            Section("Likely errors", explanation, parts=parts, page_only=True),
            self._others(patterns[len(parts) :]),
        ]

    def _doubts(self, first: Sequence[dict[str, Any]]) -> Section:
        """Of the table's `first` findings, whose rows count from 1, those that fall a little short of likely."""
        lines = [line for line in first if _WORTH_A_LOOK <= line["probability"] < LIKELY][: self.n_printed]
        rows = [
            (row_number(line["row"] - 1, self.rows), sureness(line["probability"]), line["reason"]) for line in lines
        ]
        explanation = "These are more probably right than wrong, but are the next to look at."
        return Section("Cells in doubt", explanation, listing=Listing(("row", "chance wrong", "why"), rows, (1,)))

    def _printed(self, patterns: Sequence[Pattern]) -> list[str]:
        """A few patterns get several examples each."""
        listed, lines = patterns[: self.n_printed], []
        for pattern in listed:
            lines.append(f"{pattern.description}.")
            examples = pattern.examples[: self.n_printed // len(listed)]
            lines += [f"  {self._place(line)}: {line['reason']}" for line in examples]
        if rest := patterns[len(listed) :]:
            lines.append(
                f"{'and ' * bool(listed)}{sum(each.n_cells for each in rest):,} more, in {count(len(rest), 'pattern')}"
            )
        return lines

    def _pictured(self, pattern: Pattern, charts: Sequence[Chart]) -> Section:
        name, lines = pattern.column, pattern.examples[: self.n_listed]
        given = [each for line in lines for each in line["given"] or ()]
        known_by = [*self._known_by, *given, *self._shown[: 0 if name else _MOST_BESIDE]]
        beside = [each for each in dict.fromkeys(known_by) if each != name and each in self._shown][:_MOST_BESIDE]
        suggests = any(line["suggestion"] for line in lines)
        rows = []
        for line in lines:
            cells = [
                Cell(row_number(line["row"], self.rows)),
                *(Cell(shown(self._cell(line, each), 40)) for each in beside),
            ]
            old, new = contrasted(line["value"] or "(empty)", line["suggestion"] or "", 80)
            cells += [Cell(old, marked=True)] * (name is not None)
            cells += [Cell(new, suggested=True) if line["suggestion"] else Cell("")] * suggests
            rows.append([*cells, Cell(sureness(line["probability"]))])
        headings = ["row", *beside, *filter(None, [name]), *["suggestion"] * suggests, "chance wrong"]
        # The table and the chart say the same of the later rows, unless they have no suggestion.
        remarks = [line["reason"] if at == 0 or not suggests else "" for at, line in enumerate(lines)]
        facts = [f"These are the {len(lines)} likeliest."] * (pattern.n_cells > len(lines))
        if pattern.n_fixable == pattern.n_cells:
            facts.append(f"{'It' if pattern.n_cells == 1 else 'All'} can be corrected without a person.")
        elif pattern.n_fixable:
            facts.append(f"{pattern.n_fixable:,} can be corrected without a person.")
        listing = Listing(headings, rows, (len(headings) - 1,), remarks=remarks)
        return Section(pattern.description, " ".join(facts), listing=listing, charts=charts)

    def _others(self, patterns: Sequence[Pattern]) -> Section:
        rows = [
            (pattern.description, row_number(line["row"], self.rows), line["reason"])
            for pattern in patterns[: self.n_listed]
            for line in pattern.examples[:1]
        ]
        listing = Listing(("pattern", "row", "example"), rows, (), len(patterns))
        return Section("Other likely errors", listing=listing, page_only=True)

    def _groups(self, flags: Flags) -> Section:
        """A group that is mostly likely errors has been told of already."""
        groups = [group for _, group in flags.largest_groups if 2 * group.n_wrong <= group.n_rows]
        lines = [
            f"{count(group.n_rows)}, standing out most in {group.column}: "
            f"rows {_runs([row + 1 for row in group.first_rows])}{' and more' * (group.n_rows > len(group.first_rows))}"
            for group in groups[:_MOST_GROUPS]
        ]
        if len(groups) > _MOST_GROUPS:
            lines.append(f"and {count(len(groups) - _MOST_GROUPS, 'smaller group')}")
        explanation = "The rows of a group resemble each other, and may share one cause, such as a unit or a source."
        return Section("Groups far from the rest", explanation, lines)

    def _unusual(self, flags: Flags) -> Section:
        labels = self._known_by
        rows = [
            (
                row_number(line["row"], self.rows),
                *(shown(self._cell(line, name), 40) for name in labels),
                chance(line["p_value"]),
                line["reason"],
            )
            for line in flags.unusual
        ]
        return Section(
            "Unusual rows",
            "These rows are rare, but none of their cells is likely to be wrong. Rare is often right. The p-value is "
            "the share of ordinary rows that would look at least as strange.",
            listing=Listing(("row", *labels, "p-value", "what stands out"), rows, (len(labels) + 1,), flags.n_unusual),
        )

    @cached_property
    def _known_by(self) -> list[str]:
        """The column that names the rows, or else a category that comes near it, such as a country or a product."""
        named = [each for each in self.rows.schema.columns if len(each.levels) >= _NAMING_LEVELS and not each.personal]
        finest = [each.name for each in sorted(named, key=lambda each: -len(each.levels)) if each.name in self._shown]
        return [self.label] if self.label else [name for name in finest if name in self.naming][:1]

    @cached_property
    def _names(self) -> list[str]:
        return [reading.name for reading in self.rows.layout.readings]

    @cached_property
    def _shown(self) -> list[str]:
        """An ignored column is shown only if it was asked for as the label."""
        return [each.name for each in self.rows.layout.readings if each.role != "ignored" or each.name == self.label]

    def _cell(self, line: dict[str, Any], name: str) -> str:
        return line["cells"][self._names.index(name)]

    def _place(self, line: dict[str, Any]) -> str:
        label = self.label and self.label != line["column"] and shown(self._cell(line, self.label), 40)
        return f"row {row_number(line['row'], self.rows)}" + f", {label}" * bool(label)


def excess_of_flags(flags: Flags, alpha: float) -> list[Section]:
    """For a table with far too many flagged rows."""
    explanation = "A column that stands out again and again may have a fault of its own."
    by_column = Section("Flagged rows, by column", explanation, listing=tally(("column", "rows"), flags.blamed))
    return [by_column, p_values(flags.p_values, alpha)]


def row_number(row: int, rows: Rows) -> str:
    """A row counted from 0 as a command shows it, with its place in the file where that cannot be told from it."""
    origin = rows.layout.origin
    where = origin.where(row) if origin.shifted else ""
    return f"{row + 1}" + f" ({where})" * bool(where)


def _runs(rows: Sequence[int]) -> str:
    """Such as "1 to 10, 14"."""
    firsts, lasts = [row for row in rows if row - 1 not in rows], [row for row in rows if row + 1 not in rows]
    return ", ".join(
        f"{first} to {last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    )
