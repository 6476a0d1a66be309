"""Sources of live audio. Each turns what a PBX sends into legs; see `source`."""
