import random

import pytest

from agent.errors import InputError
from agent.offline.cliplist import read_clips

CLEAN = "path,label,speaker\na.flac,bonafide,Zoë\nb c.flac,spoof,-\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.flac", "b c.flac", "LA_1.flac", "LA_2.flac"):
        (tmp_path / name).touch()

    def read(content, **options):
        (tmp_path / "list").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            (c.path.name, c.spoof, c.speaker, c.generator) for c in read_clips(tmp_path / "list", **options)
        ]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN + "a.flac,bonafide,Zoë\n./b c.flac,spoof,-\n",
        CLEAN.replace("speaker", "speaker,note").replace("Zoë", 'Zoë,"two\nlines, here"'),
        "\ufeffsep=,\nOur clips,,\n\n" + CLEAN.replace("\n", "\n,,\n"),
        'Speaker,LABEL,File Name,,\nZoë,Bona Fide,"a.flac",,\n,FAKE,b c.flac\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == [("a.flac", False, "Zoë", "-"), ("b c.flac", True, "", "-")]


@pytest.mark.parametrize(
    "text",
    [
        "S1 LA_1 - - bonafide\nS2 LA_2 - A07 spoof\n",
        "S1 LA_1 alaw ita_tx bonafide bonafide notrim eval\nS2 LA_2 alaw ita_tx A07 spoof notrim eval\n",
        "S1 LA_1 F - - - - bonafide bonafide -\nS2 LA_2 M - - - AC3 A07 spoof -\n",
    ],
)
def test_asvspoof_protocols_of_each_edition_are_read(read, text):
    assert read(text) == [("LA_1.flac", False, "S1", "-"), ("LA_2.flac", True, "S2", "A07")]


def test_rows_can_be_chosen(read):
    assert [row[0] for row in read(CLEAN, where=("Label=SPOOF",))] == ["b c.flac"]
    with pytest.raises(InputError, match="no column 'split'"):
        read(CLEAN, where=("split=test",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("spoof", "1"), "line 3: the label '1' is neither"),
        (CLEAN.replace("a.flac", "z.flac"), "line 2: there is no file"),
        (CLEAN + "a.flac,spoof", "line 4: an earlier line gives .*a.flac the other label"),
        (CLEAN.replace("speaker", "Label"), "names label more than once"),
        (CLEAN.replace("Zoë", "Smith, Zoë"), "line 2 has more cells"),
        (CLEAN.replace("label", "kind"), "no header row"),
        (CLEAN.replace("Zoë", '"Zoë'), "line 2 opens a quote"),
        (CLEAN.replace("-", '"-'), "line 3 opens a quote"),
        (CLEAN.replace("Zoë", '"Zoë').replace("-", '"-'), "line 2 opens a quote"),
        (CLEAN.replace("Zoë", '"Zoë') + "a.flac,real\n" * 20_000, "line 2 .* quote that is not closed"),
        (CLEAN.replace("speaker", "audio_channel").replace("Zoë", "0"), "audio_channel counts from 1"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("path,label\n", "lists no clips"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_bad_list_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_list_is_refused_one_clip_past_the_limit(read, monkeypatch):
    monkeypatch.setattr("agent.offline.cliplist.MOST_CLIPS", 2)
    assert len(read(CLEAN)) == 2
    with pytest.raises(InputError, match="over 2 clips"):
        read(CLEAN + "LA_1.flac,spoof")


def test_a_mangled_list_never_crashes_or_swaps_a_label(read):
    rng, read_some = random.Random(0), 0
    for _ in range(1500):
        letters = list(CLEAN)
        for _ in range(rng.randint(1, 3)):
            letters[rng.randrange(len(letters))] = rng.choice(["", *'",;\t\n\r\0/ x', "y" * 300])
        try:
            rows = read("".join(letters))
        except InputError:
            continue
        read_some += 1
        assert all(spoof == (name == "b c.flac") for name, spoof, *_ in rows)
    assert read_some > 50
