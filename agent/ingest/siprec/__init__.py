"""A SIPREC recording server (RFC 7866) that only receives, and needs nothing compiled.

`server`, `dialog`, `transactions`, `messages` and `negotiation` are the protocol, with no I/O and no clock.
`transport`, `ports` and `datagrams` are the sockets, and `source` runs them all on one thread.
"""
