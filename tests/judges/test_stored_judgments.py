import numpy as np

from voirdire.data.scale import UNPARSED
from voirdire.data.store import judgments, labels
from voirdire.data.store.judgments import Judgment, Setup

SETUP = Setup("a/model", "abc", "float32", "123")


def test_probabilities_go_with_the_latest_label(study):
    with study._open(write=True) as (database, settings):
        question, rater = settings.rubric.question("detection"), judgments.enrol(database, "model", SETUP)
        given = {7: Judgment(1, (0.25, 0.75)), 2: Judgment(0, (0.9, 0.1)), 3: Judgment(UNPARSED, answer="Hm.")}
        judgments.add(database, rater, question, given | {4: Judgment(0, (0.6, 0.4))})
        labels.add(database, rater, question, np.array([4]), np.array([1]), [""], "a correction")

        found = judgments.probabilities(database, rater, question, np.array([7, 3, 4, 5, 2]))
        assert found.to_dict("split") == {"index": [7, 2], "columns": ["no", "yes"], "data": [[0.25, 0.75], [0.9, 0.1]]}
        assert judgments.probabilities(database, rater, question, np.array([5])).shape == (0, 2)
        assert labels.remarks(database, rater, question) == {3: "Hm."}
        assert judgments.setups(database) == {rater: SETUP}
