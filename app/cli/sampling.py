"""The `sample` command."""

import sys
from functools import partial
from typing import Annotated

from typer import Option

import voirdire
from voirdire.cli.options import AsJson, Seed, StudyPath

SampleSize = Annotated[int, Option("-n", "--n", help="How many responses to draw.")]
AssumeRandom = Annotated[
    bool,
    Option("--assume-random", help="Existing human labels were drawn at random: keep them."),
]
IgnoreLabels = Annotated[bool, Option("--ignore-labels", help="Leave existing human labels out of the sample.")]
ExcludeWithoutText = Annotated[
    bool,
    Option("--exclude-without-text", help="Leave the responses with no text out of the claim."),
]


def sample(
    study: StudyPath,
    n: SampleSize = 300,
    seed: Seed = 0,
    assume_random: AssumeRandom = False,
    ignore_labels: IgnoreLabels = False,
    exclude_without_text: ExcludeWithoutText = False,
    as_json: AsJson = False,
) -> None:
    """Draw the responses to label. Run again, it adds a wave."""
    from voirdire.cli import output
    from voirdire.cli.sampling_output import describe_sample

    opened = voirdire.Study(study)

    def show_design(design: voirdire.Design) -> None:
        result = {**design.to_dict(), "ids": design.index[len(design) - n :].tolist()}
        output.show(result, partial(describe_sample, study_path=study), as_json, opened)
        sys.stdout.flush()

    opened.sample(
        n,
        seed=seed,
        assume_random=assume_random,
        ignore_labels=ignore_labels,
        exclude_without_text=exclude_without_text,
        show=show_design,
    )
