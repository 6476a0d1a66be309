"""From packets to speech: reorder, decode, conceal, resample, gate."""
