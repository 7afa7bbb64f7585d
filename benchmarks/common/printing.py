"""A script's help, and its tables."""

import argparse


def parser_for(docstring: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter)


def print_header(*titles: str, labels: int = 1) -> None:
    """Begin a Markdown table. After the first `labels` columns come figures, which are set to the right."""
    print()
    print_row(*titles)
    print("|" + "---|" * labels + "--:|" * (len(titles) - labels))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def with_ratio(value: float, base: float | None, digits: int) -> str:
    """Such as `3.20 (9.7x)`."""
    return f"{value:,.{digits}f}" + (f" ({value / base:.1f}x)" if base else "")
