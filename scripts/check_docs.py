#!/usr/bin/python3
"""Fails if a link in the manual leads to no file or heading, or if any file names a page that does not exist."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prose_of(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page: Path) -> set[str]:
    """As GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def missing_pages(path: Path) -> Iterator[str]:
    for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace")):
        if not (ROOT / name).exists():
            yield name


def main() -> int:
    listing = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    paths = [path for name in listing.decode().split("\0") if (path := ROOT / name).is_file()]
    found = [
        f"{path.relative_to(ROOT)}: {link} leads nowhere"
        for path in paths
        for link in (broken_links(path) if path.suffix == ".md" else missing_pages(path))
    ]
    print("\n".join(found), end="\n" * bool(found))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
