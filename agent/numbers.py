"""Telephone numbers, as people type and paste them."""

import re
import unicodedata
from collections.abc import Iterable

SIGNIFICANT_DIGITS = 8
"""From this length, a number is the same with or without its country code."""


def _ascii(text: str) -> str:
    """Without invisible marks, and with every kind of digit and dash made plain."""

    def plain(letter: str) -> str:
        kind = unicodedata.category(letter)
        if kind == "Nd":
            return str(unicodedata.digit(letter))
        return "" if kind == "Cf" else "-" if kind == "Pd" or letter == "\N{MINUS SIGN}" else letter

    return "".join(map(plain, unicodedata.normalize("NFKC", text))).strip().lower()


def bare(number: str) -> str:
    """Without the marks that people write into numbers. A range such as [2-5] keeps its dash."""
    user = re.sub(r"^<?(sips?|tel):|[@>].*", "", _ascii(number))
    user = re.sub(r"^((?:\+|00)\d{1,3})\s*\(0\)", r"\1", user)  # A trunk prefix, as in +44 (0)20.
    return re.sub(r"[\s+()./'\"\u2018-\u201f]|-(?![^\[]*\])", "", user)


def listed(entries: Iterable[str]) -> tuple[str, ...]:
    """Each number of a list, bare. One entry may hold several, between commas, semicolons or line breaks."""
    numbers = []
    for entry in entries:
        parts = [part.strip() for part in re.split(r"[,;\n\r\t、،](?![^\[]*\])", _ascii(entry))]
        if not (parts := [part for part in parts if bare(part)]):
            raise ValueError(f"has an entry with no number in it: {entry!r}")
        for part in parts:
            if _several(part):
                raise ValueError(
                    f"has {part!r}, which may be one number or several: write one number without spaces or "
                    "dashes, several with commas between them, or a range as a pattern such as 80[0-4]?"
                )
            numbers.append(bare(part))
    return tuple(numbers)


def _several(text: str) -> bool:
    """Whether it reads like `8000 8001` or `8000-8099`: groups of one length that begin alike."""
    groups = re.split(r"\s*(?:[-/|&]|\.\.+|to|and|or)\s*|\s+", text.replace("+", ""))
    alike = len({(len(group), group[: max(len(group) // 2, 1)]) for group in groups}) == 1
    long = all(len(group) >= SIGNIFICANT_DIGITS for group in groups)
    return len(groups) > 1 and all(group.isdigit() and len(group) > 2 for group in groups) and (alike or long)


def same(first: str, second: str) -> bool:
    """For bare numbers. One may be in national form, and the other international."""
    short, long = sorted((first.lstrip("0"), second.lstrip("0")), key=len)
    return first == second or (len(short) >= SIGNIFICANT_DIGITS and long.endswith(short))
