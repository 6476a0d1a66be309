"""Metadata, as it shows in the legs of a session."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.ingest.signalling import snapshot
from agent.ingest.signalling.metadata import Metadata
from agent.ingest.signalling.session import Agreed, Session
from agent.ingest.signalling.sipmessage import SipMessage
from agent.ingest.signalling.snapshot import MAX_ENTRIES
from agent.media.formats import STATIC_FORMATS
from tests.rig.recorder import Recorder
from tests.rig.recording_client import METADATA, association, joins, partial

COMPLETE = METADATA.format(call_id="one", callee="bob")
ALICE, BOB = "one caller alice", "one callee bob"
UUIDS = [letter * 32 for letter in "abc0"]


def request(document, **headers):
    headers |= {"call-id": "own", "require": "siprec", "content-type": "application/rs-metadata+xml"}
    body = document.encode(errors="surrogateescape")
    return SipMessage(
        {name.replace("_", "-"): [value] for name, value in headers.items()}, body, "UPDATE", None
    )


def record(*documents, labels="12"):
    requests = [each if isinstance(each, SipMessage) else request(each) for each in documents]
    session = Session(recorder := Recorder(), requests[0], "127.0.0.1")
    for each in requests:
        session.describe(each)
        session.negotiate(
            {index: Agreed(label, "PCMU", STATIC_FORMATS) for index, label in enumerate(labels)}
        )
    session.tick(0)
    return recorder


def legs(*documents, labels="12"):
    """For each stream, the call, role and speaker of its legs. A full stop marks one that has ended."""
    found = {label: [] for label in labels}
    for leg in record(*documents, labels=labels).legs:
        role = leg.info.details.get("direction")
        words = [leg.info.call_id, role, leg.info.details.get(role)]
        found[leg.info.details["label"]].append(" ".join(filter(None, words)) + "." * len(leg.ends))
    return list(found.values())


def sends(name, *streams, more=""):
    sent = "".join(f"<send>{stream}</send>" for stream in streams)
    return f'<participantstreamassoc participant_id="{name[0]}">{sent}{more}</participantstreamassoc>'


def stream(key, label, session="s"):
    return f'<stream stream_id="{key}" session_id="{session}"><label>{label}</label></stream>'


def session(key, call_id):
    return f'<session session_id="{key}"><sipSessionID>{call_id}</sipSessionID></session>'


def at(tag, hour=10):
    return f"<{tag}-time>2024-05-01T{hour}:00:00Z</{tag}-time>"


@pytest.mark.parametrize(
    "document",
    [
        COMPLETE,
        f'\r\n<?xml version="1.0" encoding="ISO-8859-1"?>{COMPLETE}\r\n\0',
        "\ufeff" + COMPLETE.replace("<", "<t:").replace("<t:/", "</t:").replace("xmlns", "xmlns:t"),
        COMPLETE.replace("<send>", "<send>\n  ").replace("<label>", "<label> ").replace(">one", ">\n one"),
        COMPLETE.replace("<datamode>", "<name>Ren\udce9</name><datamode>"),
        COMPLETE.replace("<datamode>", "<name>Smith & Sons</name><datamode>"),
        COMPLETE.replace("</session>", "<stop-time/></session>"),
    ],
    ids=["plain", "padded", "prefixed", "spaced", "latin-1", "bare ampersand", "empty stop time"],
)
def test_each_label_finds_its_speaker(document):
    assert legs(document, document) == [[ALICE], [BOB]]


def test_the_party_marked_as_calling_is_the_caller_wherever_it_is_written():
    flagged = COMPLETE.replace(
        'bob@example.com"/>', 'bob@example.com"/><e><callingParty>true</callingParty></e>'
    )
    assert legs(flagged) == [["one callee alice"], ["one caller bob"]]


@pytest.mark.parametrize(
    "updates",
    [
        [partial(joins("carol"), association("alice"))],
        [partial(association("alice")), partial(joins("carol"))],
        [partial(stream("z", 1), joins("carol", sends="z"), association("alice"))],
        [partial(joins("carol", sends="undeclared"), association("alice"), sends("bob", "y"))],
        [partial(joins("carol"), f'<participant id="a" session="s">{at("disassociate")}</participant>')],
        [COMPLETE.replace("alice", "carol")],
        [COMPLETE.replace("</recording>", joins("carol") + association("alice") + "</recording>")],
        [
            COMPLETE.replace('"a"', '"gone"', 1)
            .replace('<participant participant_id="gone">', "<x>")
            .replace("</participant>", "</x>", 1)
            .replace("</recording>", joins("carol") + "</recording>")
        ],
    ],
    ids=[
        "at once",
        "in two",
        "new stream",
        "RFC 8068 3.2.3",
        "draft",
        "same id",
        "with history",
        "listed last",
    ],
)
def test_after_a_transfer_the_newcomer_has_the_leg_and_role_of_the_party_who_left(updates):
    assert legs(COMPLETE, *updates) == [[f"{ALICE}.", "one caller carol"], [BOB]]


def test_a_transfer_between_two_withheld_numbers_is_a_new_leg_too():
    change = partial(joins("carol").replace("carol", "alice"), association("alice"))
    assert legs(COMPLETE, change)[0] == [f"{ALICE}.", ALICE]


def test_a_party_who_gives_up_a_stream_but_stays_is_no_longer_named():
    change = partial(joins("carol"), sends("alice", "x", more=at("disassociate")))
    assert legs(COMPLETE, change)[0] == [f"{ALICE}.", "one callee carol"]


def test_a_party_may_come_back():
    back = association("alice").replace("</part", at("associate", 11) + "</part")
    assert legs(COMPLETE, partial(association("alice")), partial(back))[0] == [f"{ALICE}.", ALICE]


@pytest.mark.parametrize("held", ["<recv>y</recv>", ""])
def test_a_hold_changes_no_leg(held):
    assert legs(COMPLETE, partial(sends("alice", more=held)), partial(sends("alice", "x"))) == [
        [ALICE],
        [BOB],
    ]


def test_streams_that_swap_their_speakers_get_new_legs():
    swap = partial(sends("alice", "y"), sends("bob", "x"))
    assert legs(COMPLETE, swap) == [[f"{ALICE}.", BOB], [f"{BOB}.", ALICE]]


def test_a_stream_is_named_after_nobody_while_two_are_mixed_in_it():
    found = legs(COMPLETE, partial(joins("carol")), partial(association("carol")))
    assert found[0] == [f"{ALICE}.", "one.", ALICE]
    assert record(COMPLETE, partial(joins("carol"))).legs[-1].info.pair is None


@pytest.mark.parametrize(
    "end",
    [
        f'<session session_id="s">{at("stop")}</session>',
        f'<session id="s">{at("disassociate")}</session>',
        f'<sessionrecordingassoc session_id="s">{at("disassociate")}</sessionrecordingassoc>',
        association("alice") + association("bob"),
    ],
    ids=["stop time", "draft", "no longer recorded", "all have left"],
)
def test_the_end_of_a_call_ends_its_legs(end):
    assert legs(COMPLETE, partial(end)) == [[f"{ALICE}."], [f"{BOB}."]]


SECOND = METADATA.format(call_id="two", callee="bob")
MOVED = association("alice", "associate", "t") + association("bob", "associate", "t")


@pytest.mark.parametrize(
    "updates",
    [
        [SECOND],
        [SECOND.replace('"s"', '"t"')],
        [partial(f'<session session_id="s">{at("stop")}</session>'), SECOND],
        [partial(session("t", "two"), MOVED)],
        [
            partial(
                session("t", "two"),
                stream("x", 1, "t"),
                stream("y", 2, "t"),
                sends("a", "x"),
                sends("b", "y"),
            )
        ],
        [
            partial(
                session("s", "one").replace("</session>", at("stop") + "</session>"),
                session("t", "two"),
                MOVED,
            )
        ],
    ],
    ids=["same id", "new id", "after a stop", "parties move", "streams move", "stop and start"],
)
def test_a_later_call_has_new_legs_and_its_own_call_id(updates):
    assert legs(COMPLETE, *updates) == [[f"{ALICE}.", "two caller alice"], [f"{BOB}.", "two callee bob"]]


def test_oracles_copy_of_the_call_id_header_comes_first():
    header = '<e><header label="Call-ID">\n <value>copied</value></header></e></participant>'
    assert legs(COMPLETE.replace("</participant>", header, 1))[0] == ["copied caller alice"]


def test_a_later_call_with_no_call_id_goes_by_its_session_id():
    bare = METADATA.format(call_id="", callee="bob")
    assert legs(bare, bare.replace('"s"', '"t"'))[0] == ["own caller alice.", "t caller alice"]


@pytest.mark.parametrize(("header", "call_id"), [("first", "two"), ("second", "second")])
def test_a_call_id_in_a_header_belongs_to_the_call_that_it_first_came_with(header, call_id):
    found = legs(request(COMPLETE, x_call_id="first"), request(SECOND, x_call_id=header))
    assert found[0] == ["first caller alice.", f"{call_id} caller alice"]


@pytest.mark.parametrize("later", [(0, 1), (1, 0)])
def test_a_session_id_that_gains_its_remote_half_is_the_same_call(later):
    ids = [f"{UUIDS[local]};remote={UUIDS[remote]}" for local, remote in ((0, 3), later)]
    assert len(record(*(METADATA.format(call_id=each, callee="bob") for each in ids)).legs) == 2


def test_concurrent_calls_keep_their_own_streams_parties_and_pairs():
    first = COMPLETE.replace('stream_id="x"', 'stream_id="x" session_id="s"')
    more = session("t", "two"), stream("v", 3, "t"), stream("w", 4, "t"), joins("carol", "t", "v")
    both = partial(*more, association("alice", "associate", "t"), sends("alice", "x", "w"))
    assert [each[-1] for each in legs(first, both, labels="1234")] == [
        ALICE,
        BOB,
        "two caller carol",
        "two callee alice",
    ]
    pairs = {leg.info.details["label"]: leg.info.pair for leg in record(first, both, labels="1234").legs}
    assert pairs["1"] == pairs["2"] != pairs["3"] == pairs["4"]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (f'<!DOCTYPE r [<!ENTITY a "b">]>{SECOND}', "DOCTYPE"),
        (SECOND[:-5], "not XML"),
        ("<html/>", "neither a recording"),
        (partial(*(f'<participant id="{n}"/>' for n in range(MAX_ENTRIES + 1))), "more than 128 participant"),
        (partial("<a/>" * 8 * MAX_ENTRIES), "more than 1024 elements"),
    ],
    ids=lambda text: text[:20],
)
def test_unreadable_metadata_is_reported_and_changes_nothing(document, cause):
    recorder = record(COMPLETE, document)
    ((event,), ends) = recorder.events, [leg.ends for leg in recorder.legs]
    assert (event["event"], event["call_id"], cause in event["error"], ends) == (
        "source_error",
        "one",
        True,
        [[], []],
    )


def test_a_session_of_endless_calls_takes_bounded_memory_and_still_knows_its_speakers():
    metadata = Metadata()
    for n in range(2 * MAX_ENTRIES):
        party = f'<participant id="p{n}" session="s{n}"><aor>{n}</aor><send>x{n}</send></participant>'
        metadata.update(
            snapshot.parse(partial(session(f"s{n}", n), party, stream(f"x{n}", 1, f"s{n}")).encode())
        )
    call, senders = metadata.origin("1")
    assert (call.call_id, senders) == (str(n), [f"p{n}"])
    assert max(len(table) for table in vars(metadata).values() if isinstance(table, dict)) == MAX_ENTRIES


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, len(COMPLETE)), st.integers(0, 20), st.text(max_size=5))
def test_a_damaged_document_never_swaps_the_speakers(start, length, inserted):
    first, second = legs(COMPLETE[:start] + inserted + COMPLETE[start + length :])
    assert not any(leg.endswith(" bob") for leg in first) and not any(
        leg.endswith(" alice") for leg in second
    )


NAMES, KEYS, STREAMS = (st.sampled_from(each) for each in (["alice", "bob", "carol"], ["s", "t", ""], "xyz"))
ELEMENTS = st.one_of(
    st.builds(joins, NAMES, KEYS, STREAMS),
    st.builds(association, NAMES, st.sampled_from(["associate", "disassociate"]), KEYS),
    st.builds(sends, NAMES, STREAMS),
    st.builds(stream, STREAMS, st.sampled_from("12"), KEYS),
    st.builds(session, KEYS, KEYS),
    st.builds('<session session_id="{}">{}</session>'.format, KEYS, st.just(at("stop"))),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(st.lists(ELEMENTS, max_size=4), st.sampled_from(["partial", "complete"])), max_size=5)
)
def test_whatever_is_said_a_stream_has_one_leg_at_a_time(updates):
    for stream_legs in legs(COMPLETE, *(partial(*said).replace("partial", mode) for said, mode in updates)):
        assert all(leg.endswith(".") for leg in stream_legs[:-1])
