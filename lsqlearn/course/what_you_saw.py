"""Folding away "What you saw", so that a reader who was asked to predict does not see it first."""

import re

# How a chapter shows an explorer, as in ch02.projection.show(y2=78).
SHOW = re.compile(r"^(ch\d\d\.\w+)\.show\((.*)\)", re.M | re.S)

SUMMARY = "<summary><b>What you saw</b> (predict first, then click to open)</summary>"

# The heading, the paragraph that follows it, and any further items of a list.
_UNFOLDED = re.compile(
    r"^\*\*What you saw[.:]?\*\*[.:]?\s*((?:.+\n?)+(?:\n+(?:\d+\. |[-*] | {2,}\S)(?:.+\n?)+)*)",
    re.M,
)


def folded(markdown: str) -> str:
    """The answers go into a ``details`` element. Any text after them stays in view."""

    def fold(found: re.Match[str]) -> str:
        answers = found[1].rstrip("\n")
        return f"<details>{SUMMARY}\n\n{answers}\n\n</details>{found[1][len(answers) :]}"

    return _UNFOLDED.sub(fold, markdown)
