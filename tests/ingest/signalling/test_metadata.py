import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.ingest.signalling.metadata import MAX_ENTRIES, Metadata
from tests.rig.recording_client import METADATA

COMPLETE = METADATA.format(call_id="original", callee="bob")
SWAP = """<recording><datamode>partial</datamode>
<participantstreamassoc participant_id="a"><send>y</send></participantstreamassoc>
<participantstreamassoc participant_id="b"><send>x</send></participantstreamassoc></recording>"""


def read(*documents):
    metadata = Metadata()
    for document in documents:
        metadata.update(document.encode(errors="surrogateescape"))
    return metadata


def speakers(metadata):
    return [metadata.parties.get(metadata.sender(label)) for label in "12"]


@pytest.mark.parametrize(
    "document",
    [
        COMPLETE,
        f'\r\n<?xml version="1.0" encoding="ISO-8859-1"?>{COMPLETE}\r\n\0',
        "\ufeff" + COMPLETE.replace("<", "<t:").replace("<t:/", "</t:").replace("xmlns", "xmlns:t"),
        COMPLETE.replace("<send>", "<send>\n  ").replace("<label>", "<label> "),
        COMPLETE.replace("<datamode>", "<name>Ren\udce9</name><datamode>"),
        COMPLETE.replace("<datamode>", "<name>Smith & Sons</name><datamode>"),
    ],
    ids=["plain", "padded", "prefixed", "spaced", "latin-1", "bare ampersand"],
)
def test_each_label_finds_its_speaker(document):
    metadata = read(document)
    assert (metadata.call_id, speakers(metadata)) == (
        "original",
        ["sip:alice@example.com", "sip:bob@example.com"],
    )


def test_a_partial_document_changes_only_what_it_names():
    assert speakers(read(COMPLETE, SWAP)) == ["sip:bob@example.com", "sip:alice@example.com"]


def test_a_mixed_stream_has_no_one_speaker():
    assert speakers(read(COMPLETE.replace("<send>y", "<send>x"))) == [None, None]


def test_the_calling_party_comes_first_wherever_it_is_written():
    flagged = COMPLETE.replace(
        'bob@example.com"/>', 'bob@example.com"/><e><callingParty>true</callingParty></e>'
    )
    assert list(read(flagged).parties) == ["b", "a"]


def test_entities_are_never_expanded():
    assert read(f'<!DOCTYPE r [<!ENTITY a "b">]>{COMPLETE}') == Metadata()


def test_updates_without_end_take_bounded_memory():
    update = "<r><datamode>partial</datamode><participant id='{0}'><send>{0}</send></participant></r>"
    metadata = read(*map(update.format, range(500)))
    assert len(metadata.parties) == len(metadata.senders) == MAX_ENTRIES


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(COMPLETE)), st.integers(0, 20), st.text(max_size=5))
def test_a_damaged_document_never_swaps_the_speakers(start, length, inserted):
    first, second = speakers(read(COMPLETE[:start] + inserted + COMPLETE[start + length :]))
    assert first != "sip:bob@example.com" and second != "sip:alice@example.com"
