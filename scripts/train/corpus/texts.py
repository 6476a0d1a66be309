"""What the synthetic voices say: quotations, and the things that people say on the telephone."""

import numpy as np

from .clones import Clones

QUOTATIONS = ("hexgrad/kokoro", "61936276a7aba8152bc1986d42ec997539627245")

_OPENINGS = (
    "Hello,", "Hi, it's me.", "Good morning.", "Yeah, so,", "Um, okay,", "Sorry to bother you,", "Listen,",
    "Thanks for calling.", "Oh, hi!", "Right, well,", "Can you hear me?", "Mum?", "Good evening, sir.",
    "No, no, wait.", "Sure,", "Hey,",
)  # fmt: skip
_REQUESTS = (
    "I'm calling about the account that ends in {digits}.",
    "could you move {amount} dollars over before {day}?",
    "I've lost my phone, and I need to reset my password.",
    "the code that I was sent is {digits}.",
    "we noticed an unusual payment of {amount} pounds on your card.",
    "I'd like to change my appointment to {day} afternoon.",
    "there's been an accident and I really need your help.",
    "is there anyone there who can approve the invoice today?",
    "your parcel should be with you on {day}, around lunchtime.",
    "I'm in a meeting, so I can't talk for long.",
    "can I just confirm your date of birth and your postcode?",
    "I was charged {amount} euros twice, and nobody has called me back!",
    "let me check that for you, it won't take a moment.",
    "please don't mention this to anyone until {day}.",
    "my extension is {digits}, if we get cut off.",
    "I don't think that's the address you have on file.",
    "what time do you close on {day}?",
    "the supplier has changed banks, so use the new details.",
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Texts:
    def __init__(self, clones: Clones) -> None:
        lines = clones.need(*QUOTATIONS).decode().splitlines()
        self._quotations = [line for line in lines if 50 <= len(line) <= 90]

    def __call__(self, rng: np.random.Generator) -> str:
        if rng.random() < 0.6:
            return str(rng.choice(self._quotations))
        digits = " ".join(map(str, rng.integers(0, 10, 4)))
        request = rng.choice(_REQUESTS).format(
            digits=digits, amount=50 * rng.integers(1, 99), day=rng.choice(_DAYS)
        )
        return f"{rng.choice(_OPENINGS)} {request}"
