"""A table of text for a terminal or a notebook. Whatever a cell holds is shown, and never run."""

import html
from typing import NamedTuple

from rich.cells import cell_len


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # These come first, and are aligned left.
    notes: list[str]

    def as_text(self) -> str:
        rows = [[*map(printable, row)] for row in [self.headings, *self.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

        def padded(column: int, cell: str) -> str:
            space = " " * (widths[column] - cell_len(cell))
            return cell + space if column < self.text_columns else space + cell

        lines = ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
        lines.insert(1, "-" * (sum(widths) + 2 * (len(widths) - 1)))
        return "\n".join([*lines, *map(printable, self.notes)])

    def as_html(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            sides = ["left" if x < self.text_columns else "right" for x in range(len(cells))]
            parts = (
                f'<{tag} style="text-align:{side};padding:0.2em 0.7em">{_escaped(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        notes = "".join(f"<p><small>{_escaped(note)}</small></p>" for note in self.notes)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            '<table style="font-variant-numeric:tabular-nums">'
            f"<thead>{line('th', self.headings)}</thead><tbody>{body}</tbody></table>{notes}</div>"
        )


def printable(text: str) -> str:
    """With escapes for line breaks and for the codes that steer a terminal."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def _escaped(text: str) -> str:
    return html.escape(printable(text))
