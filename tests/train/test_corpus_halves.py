from collections import Counter

import pytest

from agent.errors import InputError
from scripts.train.corpus import halves, listed
from scripts.train.corpus.store import Corpus, read_table

ENTRIES = read_table(listed.SOURCES)
ROWS = [{**e, "path": f"sources/{listed.clip_key(e)}.flac", "speaker": listed.speaker_id(e)} for e in ENTRIES]
TRAIN = [row for row in ROWS if row["split"] == "train"]


def halve(folder, rows=ROWS, train=TRAIN):
    corpus = Corpus(folder)
    corpus.publish("sources", list(rows[0]), rows)
    halves.build(corpus, ENTRIES, train)
    return corpus.rows("choose"), corpus.rows("report")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return halve(tmp_path_factory.mktemp("corpus"))


def test_each_test_clip_is_in_exactly_one_half(both):
    test = [row["path"] for row in ROWS if row["split"] == "test"]
    assert sorted(row["path"] for half in both for row in half) == sorted(test)


def test_no_page_and_no_corpus_speaker_is_in_both_halves(both):
    choose, report = (
        {row["speaker"] if row["source"] in halves.BY_SPEAKER else row["source"] for row in half}
        for half in both
    )
    assert not choose & report


def test_the_halves_hold_about_as_many_clips_of_each_label(both):
    choose, report = (Counter(row["label"] for row in half) for half in both)
    assert choose == pytest.approx(report, rel=0.15)


def test_the_halves_do_not_depend_on_the_order_of_the_list(both, tmp_path):
    assert [half[::-1] for half in halve(tmp_path, ROWS[::-1])] == list(both)


@pytest.mark.parametrize(
    ("source", "known"),
    [
        ("hifigan", "yes"),
        ("asvspoof2019_la", "yes"),
        ("voxforge", "no"),
        ("librispeech", "no"),
        ("minimax", "no"),
    ],
)
def test_voices_that_training_may_have_heard_are_marked(both, source, known):
    assert {row["known_voice"] for half in both for row in half if row["source"] == source} == {known}


def test_each_further_kind_is_in_both_halves_and_no_caller_or_page_is():
    tests = [entry for entry in read_table(listed.MORE) if entry["split"] == "test"]
    rows = [{**entry, "path": entry["blob"], "speaker": listed.speaker_id(entry)} for entry in tests]
    dealt = halves.by_group(rows)

    def sides(column, kind):
        found = {(row[column], dealt[row["path"]]) for row in rows if row["kind"] == kind}
        return Counter(name for name, _ in found if name != "-")

    assert {sides("kind", row["kind"])[row["kind"]] for row in {r["kind"]: r for r in rows}.values()} == {2}
    assert {*sides("speaker", "telephone").values(), *sides("source", "clones").values()} == {1}


def test_a_held_out_speaker_in_the_train_split_is_refused(tmp_path):
    with pytest.raises(InputError, match="libri_1688"):
        halve(tmp_path, train=[*TRAIN, {"speaker": "libri_1688"}])
