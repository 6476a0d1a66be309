"""Calls overheard on the wire, from a capture file or a mirror port.

files -> network (with fragments) -> calls (with dialogs, tcp) -> stream -> a consumer's legs
"""
