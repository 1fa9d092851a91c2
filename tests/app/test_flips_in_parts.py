"""The dashboard lists the flipped prompts a page at a time, and takes their number from the audit."""

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire.auditing.records import TableRecords


@pytest.fixture(scope="module")
def selection():
    rows = pd.MultiIndex.from_product(
        [[*"abc"], ["none", "guard"], range(40)], names=["model", "condition", "prompt_id"]
    )
    frame = rows.to_frame(index=False).assign(
        bot=np.random.default_rng(0).integers(2, size=len(rows)), ana=[0, 1] * 5 + [None] * 230
    )
    frame = frame.assign(prompt=frame["prompt_id"].map("Ask {}".format), response=frame.index.map("Say {}".format))
    options = {"levels": [0, 1], "positive": [1], "baseline": "none", "assume_random": True}
    return voirdire.audit(frame, judge="bot", humans="ana", **options).select()


@pytest.mark.parametrize("direction", ["worse", "better"])
def test_the_pages_make_up_the_whole(selection, direction):
    whole = selection.flips(text=True).query("direction == @direction").to_dict("records")
    total = sum(entry["flips"][direction] for entry in selection.defences()["comparisons"])
    pages = [selection.flips(text=True, direction=direction, start=at, stop=at + 7) for at in range(0, total + 7, 7)]
    assert len(whole) == total > 21
    assert [row for page in pages for row in page.to_dict("records")] == whole


def test_a_page_reads_only_its_own_text(selection, monkeypatch):
    read, asked = TableRecords.read, []
    monkeypatch.setattr(TableRecords, "read", lambda *given: asked.append(len(given[2])) or read(*given))
    selection.flips(text=True, start=20, stop=25)
    assert asked == [10]


def test_an_unknown_direction_is_refused(selection):
    with pytest.raises(voirdire.InputError, match="no direction 'up'"):
        selection.flips(direction="up")
