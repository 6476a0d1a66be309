"""The lossy formats of recordings, simulated with FFmpeg's encoders and the reader that `scan` uses."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import av
import soxr

from agent.ingest.recordings import read_recording
from agent.media.audio import NARROW_RATE, Audio, Samples


@dataclass(frozen=True)
class FileCodec:
    """A PBX records at 8 kHz."""

    encoder: str
    suffix: str
    usual_bps: int
    choices_bps: tuple[int, ...]

    def through(self, samples: Samples, rate: int, bitrate_bps: int) -> Audio:
        narrow = soxr.resample(samples, rate, NARROW_RATE)
        frame = av.AudioFrame.from_ndarray(narrow[None], format="flt", layout="mono")
        frame.sample_rate = NARROW_RATE
        with tempfile.TemporaryDirectory() as folder:
            with av.open(path := Path(folder, f"call{self.suffix}"), "w") as file:
                stream = file.add_stream(self.encoder, NARROW_RATE, layout="mono", bit_rate=bitrate_bps)
                assert isinstance(stream, av.AudioStream)
                file.mux([*stream.encode(frame), *stream.encode()])
            audio = read_recording(path)[0]
        return Audio(audio.samples[: len(narrow)], audio.rate, audio.channel)


FILE_CODECS = {
    "mp3": FileCodec("libmp3lame", ".mp3", 32000, (8000, 16000, 24000, 32000, 64000)),
    "aac": FileCodec("aac", ".m4a", 24000, (12000, 16000, 24000, 32000)),
    "g726": FileCodec("g726", ".wav", 32000, (16000, 24000, 32000, 40000)),
}
