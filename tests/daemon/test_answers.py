from agent.daemon.answers import FirstAnswers


class Monitor(list):
    def observe(self, answer):
        self.append(answer)
        return {"event": "drift"} if len(self) == 2 else None


def test_only_a_legs_first_answer_is_watched_for_drift():
    published, monitor = [], Monitor()
    answers = FirstAnswers(monitor, published.append)
    story = [("defer", "a"), ("iss_flag", "a"), ("commit", "a"), ("commit", "b"), ("leg_end", "a")]
    events = [{"event": kind, "leg": leg} for kind, leg in story]
    for event in events:
        answers.publish(event)
    assert monitor == [events[0], events[3]]
    assert published == [*events[:4], {"event": "drift"}, events[4]]
