"""Calls overheard on the wire, from a capture file or a mirror port.

reader -> files -> network (with tunnels, fragments) -> calls -> flows -> a consumer's legs

`calls` learns from `dialogs` (with tcp, directory, overheard) which call a flow belongs to.
"""
