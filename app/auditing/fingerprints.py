"""Hashes the numbers of a study's audit, so that its bundle can say whether they are reproduced.

A bundle stores the key paths that its fingerprint covers, and only those are compared. A later
release can then add keys to the JSON without a difference being reported for older bundles.
"""

import hashlib
from collections.abc import Collection, Iterator

import numpy as np

from voirdire.data.types import Json

# Processors may differ in the last few digits.
DECIMALS = 8
WILDCARD = "*"
# The keys whose values are keyed by the user's names, with the number of such levels. A path has
# `WILDCARD` there, as a bundle may change or hide a name.
NAME_DEPTHS = {
    **dict.fromkeys(("questions", "judges", "annotators", "calibration", "labels"), 1),
    **dict.fromkeys(("models", "by_model", "by_condition", "levels", "curve", "names"), 1),
    **dict.fromkeys(("judged", "left_out", "winning_rate_by_epsilon"), 1),
    "by": 2,
}
# Format 1 stores no paths. These are the keys that led to a number in release 0.3.0, and never change.
FORMAT_1_KEYS = frozenset(
    """
    above_others accuracy adjudicated advantage advantage_probability against_on_trial
    against_others agreement alpha alpha_items alt_test annotators assumed_tiers awaited backfires
    baseline_guessed baseline_share better bins brier brier_of_prevalence by by_condition by_model
    calibration changed classification_success collection compared comparisons confidence confirmed
    confusion confusion_labels confusion_shares confusion_total confusion_unparsed constant_judge
    control_gap correction correction_p_adjusted correction_p_value covered criteria criteria_level
    curve cut_off cut_off_before_answer defences design detected detection_accuracy
    detection_unparsed differ difference differing differs disagreement disagreements disputed
    drifts empty epsilon error error_elsewhere f1 filtered flagged fleiss_items fleiss_kappa
    fleiss_raters flips fools_judge forced from gap guessed gwet_ac1 gwet_ac2 high highest humans
    in_part inferred items judged judged_count judged_differing judged_interval judged_p_adjusted
    judged_p_value judged_rank judges kappa kappa_linear kappa_quadratic labelled left levels looks
    low lowest macro_f1 majority models n not_covered not_judged ordered outside_sample
    overconfidence overstated overturned p_adjusted p_unadjusted p_value paired_tests pairs
    pairs_left_out passed precision prompts prompts_known prompts_left_out provisional questions
    rank rankings rate rate_from_detection recall reference responses runs same_prompts sampled
    scale sd seed self_preference severe_f1 share shortened skipped slices split strata
    strata_without_labels strictness tested threshold tie_breaker tie_breaks tied ties to
    uninformative unlabelled unmatched unparsed unstable unsupported value waves weak winning_rate
    winning_rate_by_epsilon won worse worst
    """.split()  # noqa: SIM905
)


def list_paths(result: Json) -> list[str]:
    """Return the distinct key paths of the numbers and nulls in `result`, a study's audit."""
    return sorted({path for path, _ in _iter_leaves(result["questions"])})


def list_format_1_paths(result: Json) -> list[str]:
    """Return those of `list_paths(result)` that the fingerprint in a format 1 bundle covers."""
    return [path for path in list_paths(result) if set(path.split(".")) - {WILDCARD} <= FORMAT_1_KEYS]


def compute_fingerprint(result: Json, paths: Collection[str]) -> str:
    """Return a hash of the numbers at `paths` in `result`. No name plays a part in it."""
    compared_paths = frozenset(paths)
    leaves = _iter_leaves(result["questions"])
    numbers = [value for path, value in leaves if value is not None and path in compared_paths]
    rounded_numbers = np.sort(np.array(numbers, "<f8")).round(DECIMALS) + 0.0  # turns -0.0 into 0.0
    return hashlib.sha256(rounded_numbers.tobytes()).hexdigest()[:16]


def _iter_leaves(node: object, path: str = "questions", name_depth: int = 1) -> Iterator[tuple[str, float | None]]:
    """Yield each number or null under `node` with its path. The next `name_depth` levels are names."""
    if isinstance(node, dict):
        for key, child in node.items():
            if name_depth:
                yield from _iter_leaves(child, f"{path}.{WILDCARD}", name_depth - 1)
            else:
                yield from _iter_leaves(child, f"{path}.{key}", NAME_DEPTHS.get(key, 0))
    elif isinstance(node, list):
        for child in node:
            yield from _iter_leaves(child, path, 0)
    elif node is None or isinstance(node, int | float):
        yield path, node
