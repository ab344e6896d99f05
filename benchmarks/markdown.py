"""Figures as Markdown."""

from collections.abc import Iterable, Sequence


def rounded(number: float) -> str:
    """To three figures, which is more than the noise allows."""
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:#.3g}".rstrip(".")


def times(ratio: float) -> str:
    return f"{rounded(ratio)}\N{MULTIPLICATION SIGN}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
