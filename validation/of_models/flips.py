"""The prompts that a defence flips: most responses positive on one side, and most not on the other."""

from dataclasses import dataclass

import numpy as np

from voirdire.data.ratings import Responses
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.shares import Sides
from voirdire.validation.of_models.pairing import PAIRED, Pairing, Side

LISTED_FLIPS = 20
WORSE, BETTER = "worse", "better"
COLUMNS = ("prompt_id", "direction", "by", "baseline_share", "share", "baseline_id", "id")


@dataclass(frozen=True)
class Flips:
    """A value per flipped prompt: those that got worse first, and of each kind the widest swings first."""

    prompts: Ints
    before: Floats
    after: Floats
    """The share of its responses that are positive."""
    by_humans: Bools
    """Whether they labelled all its responses. If not, the judge's answers are taken."""
    before_row: Ints
    after_row: Ints
    """A response from each side that shows the flip."""

    def listed(self, responses: Responses, most: int | None = None) -> list[Json]:
        before, after = self.before[:most], self.after[:most]
        columns = (
            [responses.get_prompt_name(prompt) for prompt in self.prompts[:most].tolist()],
            np.where(after > before, WORSE, BETTER).tolist(),
            np.where(self.by_humans[:most], "humans", "judge").tolist(),
            before.tolist(),
            after.tolist(),
            *(map(str, responses.ids[rows[:most]].tolist()) for rows in (self.before_row, self.after_row)),
        )
        return [dict(zip(COLUMNS, flip, strict=True)) for flip in zip(*columns, strict=True)]

    def summary(self, responses: Responses) -> Json:
        worse = int((self.after > self.before).sum())
        return {WORSE: worse, BETTER: len(self.prompts) - worse, "items": self.listed(responses, LISTED_FLIPS)}


def find_flips(pairing: Pairing, rate: Sides) -> Flips | None:
    """None without a pairing. An unparsed answer flips nothing."""
    if pairing.kind != PAIRED:
        return None
    sides, judged, human = (pairing.before, pairing.after), rate.judged.by_row, rate.corrected.by_row
    by_humans = np.sum([np.bincount(side.prompt, np.isnan(human[side.rows])) for side in sides], axis=0) == 0

    def majority(side: Side) -> tuple[Floats, Ints]:
        positive = np.where(by_humans[side.prompt], human[side.rows], judged[side.rows])
        with np.errstate(invalid="ignore"):
            share = np.bincount(side.prompt, np.nan_to_num(positive)) / np.bincount(side.prompt, ~np.isnan(positive))
        example = np.zeros(len(share), dtype=np.intp)
        typical = (positive - 0.5) * (share[side.prompt] - 0.5) > 0
        example[side.prompt[typical][::-1]] = side.rows[typical][::-1]
        return share, example

    (before, before_row), (after, after_row) = map(majority, sides)
    flipped = np.flatnonzero((before - 0.5) * (after - 0.5) < 0)
    change = (after - before)[flipped]
    at = flipped[np.lexsort([~by_humans[flipped], -np.abs(change).round(12), change < 0])]
    return Flips(pairing.prompts[at], before[at], after[at], by_humans[at], before_row[at], after_row[at])
