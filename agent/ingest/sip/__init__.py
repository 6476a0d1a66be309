"""SIP calls and SIPREC sessions, answered by PJSIP.

PJSIP runs in worker processes, because a busy interpreter starves it, and its crash must not be the daemon's.
`source` and `sessions` run in the daemon, `settings` and `messages` pass between, and the rest is a worker.
"""
