"""Google's Lyra V2, a SoundStream codec, at its three bitrates and unquantised."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ..audio import Samples
from ..clones import Clones

REPO = "google/lyra"
ENCODER = "d6594f83141a0a209309ae55cc749011eccbe63a"
QUANTISER = "e72dc0afe7427e523e4712f8778663497fb1b998"
DECODER = "1cb98cb68b50559f261e339efd38febbb76a8d1c"
FRAME = 320
CODEBOOKS = (0, 0, 16, 30, 46)  # none, or 3.2, 6 and 9.2 kbit/s


class Lyra:
    def __init__(self, clones: Clones) -> None:
        self._models = [clones.need(REPO, blob) for blob in (ENCODER, QUANTISER, DECODER)]

    def __call__(self, samples: Samples, rng: np.random.Generator) -> Samples:
        # The networks keep state, so each clip gets new ones.
        encoder, quantiser, decoder = (Interpreter(model_content=m, num_threads=1) for m in self._models)
        encode, decode = encoder.get_signature_runner(), decoder.get_signature_runner()
        quantise, restore = quantiser.get_signature_runner("encode"), quantiser.get_signature_runner("decode")
        codebooks = np.array(rng.choice(CODEBOOKS), np.int32)
        frames = []
        for frame in samples[: len(samples) // FRAME * FRAME].reshape(-1, 1, FRAME):
            features = encode(input_audio=frame)["output_0"]
            if codebooks:
                indices = quantise(input_frames=features, num_quantizers=codebooks)["output_0"]
                features = restore(encoding_indices=indices)["output_0"]
            frames.append(decode(input_audio=features)["output_0"][0])
        return np.concatenate(frames)
