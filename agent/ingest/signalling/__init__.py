"""SIP, SDP and SIPREC metadata, parsed with no I/O."""
