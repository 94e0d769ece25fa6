"""Markdown tables, printed a row at a time so that a long benchmark shows its progress."""


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def start_table(*header: str) -> None:
    print()
    print_row(*header)
    print_row(*["---"] * len(header))


def figures(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
