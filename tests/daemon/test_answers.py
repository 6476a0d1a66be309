from agent.daemon.answers import FirstAnswers
from tests.events.examples import example


class Monitor(list):
    def observe(self, table, scores, iss):
        self.append(table)
        return "drift" if len(self) == 2 else None


def test_only_a_legs_first_answer_is_watched_for_drift():
    published, monitor = [], Monitor()
    answers = FirstAnswers(monitor, published.append)
    story = [("defer", "a"), ("iss_flag", "a"), ("commit", "a"), ("commit", "b"), ("leg_end", "a")]
    events = [
        example(
            {"event": kind, "leg": leg} | ({"table": f"{kind} {leg}"} if kind in ("commit", "defer") else {})
        )
        for kind, leg in story
    ]
    for event in events:
        answers.publish(event)
    assert monitor == ["defer a", "commit b"]
    assert published == [*events[:4], "drift", events[4]]
