"""Telephone numbers, however a trunk sends them or a person types them.

One line is +44 20 7946 0123 on one trunk and 020 7946 0123 on another. Such forms share their last digits.
So a number's key is its digits in reverse, and an index on keys finds every number that ends in some digits.
"""

import re
import unicodedata

FEWEST_FOR_ENDING = 4
"""Fewer digits find only the extension that is exactly so."""
FEWEST_NATIONAL = 7
"""A number with fewer digits is an extension, which has no other form."""
FEWEST_DISTINCT = 9
"""So many last digits tell a number from those of other areas."""
LONGEST_PREFIX = 4
"""A country code, and the 9 or the 1 that some countries put after it."""


def key(number: str) -> str:
    """A party that is no number, such as `anonymous`, gets a key that begins with @."""
    typed = unicodedata.normalize("NFKC", number).strip()
    if address := re.fullmatch(r"<?(?:sips?|tel):([^@;>]+).*", typed, re.I):
        typed = address[1]
    if any(letter.isalpha() for letter in typed):
        return "@" + typed.casefold()
    digits = "".join(
        str(unicodedata.decimal(letter, "*"))  # A masked number keeps its stars.
        for letter in typed.replace("(0)", "")
        if letter.isdecimal() or letter == "*"
    )
    if len(digits) > FEWEST_NATIONAL:
        digits = re.sub(
            r"^(011(?=\d{10})|0+)", "", digits
        )  # What is dialled to leave the area or the country.
    return digits[::-1]


def shorter_forms(number_key: str) -> list[str]:
    """The key, and those of the same number without its country code."""
    if not number_key.isdecimal():
        return [number_key]
    shortest = min(max(len(number_key) - LONGEST_PREFIX, FEWEST_NATIONAL), len(number_key))
    return [number_key[:length] for length in range(shortest, len(number_key) + 1)]


def same_line(one: str, other: str) -> bool:
    """Whether two keys are forms of one number."""
    return one in shorter_forms(other) or other in shorter_forms(one)


def line(number_key: str) -> str:
    """The same for all forms of a number, and nearly always different for different numbers."""
    return number_key[:FEWEST_DISTINCT] if number_key.isdecimal() else number_key


def in_text(number_key: str) -> re.Pattern[str] | None:
    """Finds the number in a note or a file's name. None for an extension, which could be any figure there."""
    if not (number_key.isdecimal() and len(number_key) >= FEWEST_NATIONAL):
        return None
    whole, *national = (
        r"[ .()/-]{0,2}".join(form[::-1])
        for form in reversed(shorter_forms(number_key))
        if form == number_key or len(form) >= FEWEST_DISTINCT
    )
    forms = [rf"\d{{0,{LONGEST_PREFIX}}}{whole}", *(f"0?{form}" for form in national)]
    return re.compile(rf"(?<!\d)[+(]?(?:{'|'.join(forms)})(?!\d)")
