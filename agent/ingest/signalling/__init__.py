"""SIP, SDP and SIPREC metadata, and the sessions and legs that they describe. Nothing here does I/O."""
