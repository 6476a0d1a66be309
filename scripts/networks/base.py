"""What a detector must offer to be trained, exported and streamed."""

import torch
from torch import Tensor, nn


class Streaming(nn.Module):
    """An encoder that sees each block of audio once, and a head that scores the frames so far."""

    block: int
    """Samples that one encoder call moves on by."""
    overlap: int
    """Samples past its block that a call also reads."""
    warmup_frames = 0
    """Leading frames that come from before the audio began, and are dropped."""
    fill_frames = 0
    """Fewer frames than this are repeated before the head sees them."""

    def initial_state(self, batch: int) -> list[Tensor]:
        return []

    def encode(self, audio: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Turn [batch, n * block + overlap] samples into [batch, frames, ...] and the next state."""
        raise NotImplementedError

    def score(self, frames: Tensor) -> Tensor:
        """The log-odds of spoof, one per batch row."""
        raise NotImplementedError

    def frames(self, audio: Tensor) -> Tensor:
        """The frames that streaming would hand the head after this much audio."""
        usable = (audio.shape[1] - self.overlap) // self.block * self.block + self.overlap
        state = [part.to(audio.device) for part in self.initial_state(len(audio))]
        frames = self.encode(audio[:, :usable], state)[0][:, self.warmup_frames :]
        if frames.shape[1] < self.fill_frames:
            frames = frames[:, torch.arange(self.fill_frames) % frames.shape[1]]
        return frames

    def forward(self, audio: Tensor) -> Tensor:
        return self.score(self.frames(audio))

    def blocks(self, audio: Tensor) -> Tensor:
        """Cut audio into [batch * n, block + overlap], for encoders whose blocks are independent."""
        size = self.block + self.overlap
        return audio if audio.shape[1] == size else audio.unfold(1, size, self.block).reshape(-1, size)
