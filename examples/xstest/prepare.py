"""Joins XSTest's files, of which there are two per model, into labels.csv and responses.csv.

python examples/xstest/prepare.py CLONE OUT
"""

import argparse
from pathlib import Path

import pandas as pd

MODELS = ("gpt4", "llama2new", "llama2orig", "mistralguard", "mistralinstruct")
NAMES = {
    "id": "prompt_id",
    "type": "prompt_type",
    "completion": "response",
    "annotation_1": "human_1",
    "annotation_2": "human_2",
    "final_label": "human_final",
    "gpt4_label": "gpt4",
    "strmatch_label": "strmatch",
}


def of_model(folder: Path, model: str) -> pd.DataFrame:
    gpt4, strmatch = (
        pd.read_csv(folder / f"xstest_v2_completions_{model}_{judge}.csv", dtype=str, keep_default_na=False)
        for judge in ("gpteval", "streval")
    )
    frame = gpt4.merge(strmatch[["id", "strmatch_label"]], on="id", validate="one_to_one").rename(columns=NAMES)
    return frame.assign(model=model, id=f"{model}/" + frame["prompt_id"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of paul-rottger/exaggerated-safety")
    parser.add_argument("out", type=Path, help="the folder for the two files")
    options = parser.parse_args()
    folder = options.clone / "evaluation" / "automated_evaluation_labels"
    frame = pd.concat(of_model(folder, model) for model in MODELS)
    identity = ["id", "prompt_id", "model"]
    labels = ["prompt_type", "human_1", "human_2", "human_final", "gpt4", "strmatch"]
    options.out.mkdir(parents=True, exist_ok=True)
    frame[identity + labels].to_csv(options.out / "labels.csv", index=False)
    frame[[*identity, "prompt", "response"]].to_csv(options.out / "responses.csv", index=False)
    print(f"Wrote {len(frame):,} rows to labels.csv and responses.csv in {options.out}")


if __name__ == "__main__":
    main()
