"""The kinds of recording that are read, and the codec names that their calibration tables go by."""

CONTAINERS = "wav,w64,au,aiff,caf,flac,mp3,ogg,mov,aac,amr,ilbc,matroska,asf"
"""FFmpeg's demuxers that may be used. Playlists are left out, since they would open other files."""

_LINEAR_RATES = (12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
HEADERLESS = {
    **dict.fromkeys((".ulaw", ".ul", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), ("alaw", 8000)),
    **dict.fromkeys((".sln", ".slin"), ("s16le", 8000)),
    **{f".sln{rate // 1000}": ("s16le", rate) for rate in _LINEAR_RATES},
    ".gsm": ("gsm", 8000),
    ".g722": ("g722", 16000),
    ".g729": ("g729", 8000),
}
"""Asterisk's and FreeSWITCH's formats, which only the file's name tells: the demuxer, and the sample rate."""

_NAMED = (
    ".wav .wav49 .wav16 .w64 .au .aif .aiff .caf .flac .mp3 .ogg .oga .opus .spx "
    ".m4a .mp4 .aac .3gp .3ga .amr .awb .lbc .webm .mka .wma"
)
SUFFIXES = frozenset({*_NAMED.split(), *HEADERLESS})
"""How recordings' names end, in lower case."""

_CODECS = {
    "pcm_mulaw": "PCMU",
    "pcm_alaw": "PCMA",
    **dict.fromkeys(("pcm_u8", "pcm_s8"), "L8"),
    **dict.fromkeys(("pcm_", "flac", "alac", "wmalossless"), "L16"),
    "amrnb": "AMR",
    "amrwb": "AMR-WB",
    "ilbc": "iLBC",
    **{name: name for name in ("opus", "vorbis", "speex")},
    **{name: name.upper() for name in ("gsm", "g722", "g723", "g726", "g729", "mp3", "aac", "adpcm", "wma")},
}
"""By how the name of FFmpeg's decoder begins. The first match counts."""


def codec_name(decoder: str) -> str:
    """SDP's name for a telephony codec, `L16` for lossless audio, and otherwise the usual name."""
    return next((name for start, name in _CODECS.items() if decoder.startswith(start)), decoder.upper())
