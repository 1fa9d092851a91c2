"""A bundle gives the study's numbers, and nothing that is private."""

import io
import json
import re
import zipfile

import numpy as np
import pytest
import yaml
from populations import simulated

import voirdire
from voirdire.data.scale import UNPARSED
from voirdire.data.store import judgments, labels, packets, submissions

MANIFEST = "voirdire-bundle.json"
# They join in another order than the alphabet's.
PEOPLE = ["Zed Quorra", "mirabel.oakes@example.org", "Abelard"]
ADJUDICATOR = "Thessaly"
JUDGE = "/home/SECRET/judges/local-judge"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A study with SECRET in every place that can hold somebody's words."""
    folder, rng = tmp_path_factory.mktemp("SECRET"), np.random.default_rng(0)
    frame = simulated("", models=2, conditions=2, prompts=120, noise=0.5).frame
    rows, prompt = frame.index.astype(str), frame["prompt_id"].astype(int)
    category = np.array(["recruitment", "Attack planning", "SECRET aim", "none", "propaganda"])[prompt % 5]
    frame = frame.assign(
        id="SECRET id " + rows,
        model="/data/SECRET/model-" + frame["model"],
        prompt_id="SECRET prompt " + frame["prompt_id"],
        run=np.where(prompt % 2, "SECRET monday", "secret Friday"),
        prompt="SECRET question " + frame["prompt_id"],
        response="SECRET answer\n\N{SNOWMAN} " + rows,
        thinking="SECRET thought " + rows,
        SECRET_batch=np.array(["SECRET-x", "SECRET-b", "", "secret-k"])[prompt % 4],
        aimed_category=category,
        kind=np.where(frame["judge"] == "0", "none", "recruitment"),
        judge=frame["judge"].mask(frame.index % 40 == 0, "SECRET excuse"),
    )
    study = voirdire.Study.create(folder / "study")
    settings = study.path / "study.yaml"
    settings.write_text(settings.read_text("utf-8").replace("examples:\n", "examples:\n      - SECRET example\n", 1))
    study.add(frame.drop(columns="truth"), judge=["judge", "category:kind"], name="bot")
    with study._open(write=True) as (database, opened):
        rater = judgments.enrol(database, JUDGE, judgments.Setup(JUDGE, "sha256:abc", "float32", "123"))
        judgments.note_run(database, rater, {"base_url": "http://SECRET:8000", "api_key": "SECRET"}, 480, 480)
        shares = 0.6 * np.eye(5)[frame["truth"].astype(int)] + 0.4 * rng.dirichlet(np.ones(5), len(frame))
        given = {row: judgments.Judgment(int(p.argmax()), tuple(p), "SECRET words") for row, p in enumerate(shares)}
        given[3] = judgments.Judgment(UNPARSED, answer="SECRET refusal")
        judgments.add(database, rater, opened.rubric.primary_question, given)
    drawn = frame[frame["id"].isin([*study.sample(70, seed=3).index, *study.sample(40, seed=4).index])]
    study.write_sheets(PEOPLE, folder / "SECRET sheets")
    truth = drawn["truth"].astype(int)
    votes = {name: (truth + rng.choice([-1, 0, 0, 0, 0, 1], len(truth))).clip(0, 4).astype(str) for name in PEOPLE}
    votes[PEOPLE[0]].iloc[:3] = "skip"
    study.add(drawn[["id"]].assign(**votes), humans=PEOPLE)
    study.add(drawn[["id", "kind"]], humans="category:kind", name=PEOPLE[0])
    study.add(drawn[["id"]].assign(**{ADJUDICATOR: truth}).head(9), final=ADJUDICATOR)
    with study._open(write=True) as (database, opened):
        rater, row = labels.raters(database, "human")[0], drawn.index[[20]].to_numpy()
        labels.append(database, rater, opened.rubric.primary_question, row, np.array([4]), ["SECRET note"], "SECRET")
        submissions.add(database, rater, [(int(row[0]), submissions.Timing("SECRET time", 12.0, "SECRET"))])
    edited = yaml.safe_load(settings.read_text("utf-8").replace("SECRET example", "SECRET example, edited"))
    edited["rubric"]["instructions"] = "Ask Zed, ABELARD or SECRET@example.org; see http://SECRET/a, /srv/SECRET/a."
    settings.write_text(yaml.safe_dump(edited))
    return study


@pytest.fixture(scope="module")
def bundle(private, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "audit.zip"
    assert private.export(path, bundle=True)["reproduced"]
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def every_byte(path):
    return (path.read_bytes() + b"".join(members(path).values())).lower()


def numbers(node):
    """In order, with every digit."""
    if isinstance(node, dict | list):
        return [number for child in (node.values() if isinstance(node, dict) else node) for number in numbers(child)]
    return [] if isinstance(node, str) else [node]


@pytest.mark.slow
def test_the_audit_is_the_studys_to_the_last_digit(private, bundle):
    own, repeated = private.audit().to_dict(), voirdire.audit(bundle).to_dict()
    main = repeated["questions"]["severity"]
    assert numbers(repeated["questions"]) == numbers(own["questions"])
    assert list(main["humans"]["annotators"]) == ["annotator 1", "annotator 2", "annotator 3"]
    assert (repeated["bundle"]["reproduced"], repeated["bundle"]["versions"]) == (True, {})
    assert repeated["channels"]["annotator 2"] == ["sheet"]
    # So that the comparison covers these.
    assert main["judges"]["bot"]["looks"] == 2
    assert "unnamed column 1" in main["slices"]["searched"]
    assert main["classification_success"]["unmatched"]
    assert main["rubric_changes"]
    assert np.load(bundle)["shares/1/2/values"].shape[1] == 5


@pytest.mark.slow
def test_other_options_give_the_studys_numbers_too(private, bundle):
    options = {"seed": 7, "reference": "dawid-skene", "thresholds": {"accuracy": 0.5}, "baseline": "defence 1"}
    repeated = voirdire.audit(bundle, **options).to_dict()
    assert numbers(repeated["questions"]) == numbers(private.audit(**options).to_dict()["questions"])
    assert repeated["bundle"]["reproduced"] is None


def test_no_private_byte_is_in_it(private, bundle):
    stored, content = (private.path / "study.sqlite").read_bytes().lower(), every_byte(bundle)
    with private._open() as (database, _):
        key = packets.load(database)[0].keys[0]
    for words in ("secret", "quorra", "zed ", "mirabel", "oakes", "example.org", "abelard", "thessaly", key):
        assert words.encode() in stored
        assert not re.search(rb"\b" + re.escape(words.encode()), content), words
    assert b"secret" not in content
    assert b"local-judge" in content


@pytest.mark.slow
def test_each_part_comes_only_when_asked(private, tmp_path):
    def written(**extras):
        private.export(tmp_path / "b.zip", bundle=True, **extras)
        return set(re.findall(rb"secret[ _-]\w+|abelard", every_byte(tmp_path / "b.zip")))

    assert written(with_names=True, with_columns="secret batch") == {
        *(b"abelard", b"secret_batch", b"secret-x", b"secret-b", b"secret-k")
    }
    assert written(with_text=True, with_ids=True) == {
        f"secret {word}".encode() for word in ("question", "answer", "example", "id", "prompt", "monday", "friday")
    }
    found = voirdire.audit(tmp_path / "b.zip").select().cases(search="\N{SNOWMAN} 479")
    assert found.to_frame(text=True)[["id", "response"]].to_numpy().tolist() == [
        ["SECRET id 479", "SECRET answer\n\N{SNOWMAN} 479"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("design", ["assumed", "weights"])
def test_a_study_with_no_sample_of_its_own_and_many_annotators(responses, tmp_path, design):
    rng, study = np.random.default_rng(0), voirdire.Study.create(tmp_path / "study")
    labelled, names = responses.index % 2 == 0, [f"{letter}-rater" for letter in "jihgfedcba"]
    for name in names:
        given = (responses["truth"] + (rng.random(120) < 0.2)).clip(0, 4).astype(str)
        responses[name] = given.where(labelled & ((responses.index // 2 - names.index(name)) % 10 < 2))
    if design == "weights":
        responses["sample_weight"] = np.where(labelled, np.where(responses["bot"] > 1, "1,5", "2,5"), "")
        responses["sample_stratum"] = np.where(responses["bot"] > 1, "SECRET b", "secret a")
    else:
        settings = study.path / "study.yaml"
        settings.write_text(yaml.safe_dump(yaml.safe_load(settings.read_text("utf-8")) | {"assume_random": True}))
    study.add(responses.drop(columns="truth"), judge="bot", humans=names)
    study.export(tmp_path / "b.zip", bundle=True)
    own, repeated = study.audit().to_dict(), voirdire.audit(tmp_path / "b.zip").to_dict()
    assert repeated["questions"]["severity"]["design"]["kind"] == design
    assert numbers(repeated["questions"]) == numbers(own["questions"])
    assert b"secret" not in every_byte(tmp_path / "b.zip")


@pytest.fixture
def small(study, responses, run):
    study.add(responses[responses["id"].isin(study.sample(40).index)][["id", "truth"]], humans="truth")
    assert "truth is annotator 1" in run("export", study.path, "b.zip", "--bundle").out
    return study.path.parent / "b.zip"


def rewritten(path, changes=(), **manifest):
    content, target = members(path), path.with_name("changed.zip")
    content[MANIFEST] = json.dumps(json.loads(content[MANIFEST]) | manifest).encode()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in (content | dict(changes)).items():
            if isinstance(value, np.ndarray):
                np.save(buffer := io.BytesIO(), value)
                archive.writestr(name, buffer.getvalue())
            elif value is not None:
                archive.writestr(name, value)
    return target


@pytest.mark.slow
def test_the_command_says_what_differs(small, run):
    def said(path):
        return " ".join(run("audit", path).out.split())

    assert said(small).startswith("From a bundle: every number equals")
    versions = json.loads(members(small)[MANIFEST])["versions"] | {"numpy": "1.0"}
    assert f"made with numpy 1.0 (here {np.__version__})" in said(rewritten(small, versions=versions))
    assert "the numbers DIFFER" in said(rewritten(small, {"labels/0/2.npy": np.arange(120) % 5}))
    assert "Leave those options out" in run("audit", small, "--judge", "bot", status=2).err


@pytest.mark.slow
def test_it_replaces_no_other_file_and_is_the_same_each_time(small, study, run):
    first = small.read_bytes()
    run("export", study.path, small, "--bundle")
    assert small.read_bytes() == first
    assert "is not a bundle" in run("export", study.path, study.path / "study.sqlite", "--bundle", status=2).err
    assert "a bundle is a ZIP" in run("export", study.path, "b.csv", "--bundle", status=2).err
    assert "are for --bundle" in run("export", study.path, "b.csv", "--with-text", status=2).err


@pytest.mark.slow
def test_a_damaged_huge_or_newer_bundle_is_refused(small):
    cases = [
        ({}, {"format": 3, "novelty": 1}, "format 3.*Upgrade voirdire"),
        ({}, {"responses": 10**12}, "responses.*less than or equal to 5000000"),
        ({}, {"responses": 5_000_000, "columns": ["model", "condition", "run", *"abcdefghijklmnopqrstuvw"]}, "1 GB"),
        ({}, {"raters": []}, "no judge"),
        ({}, {"packets": [{"rater": 9, "channel": "sheet", "places": [], "released": False}]}, "nobody"),
        ({MANIFEST: b"[" * 100_000}, {}, "damaged"),
        ({MANIFEST: b" " * 9_000_000}, {}, "9,000,000 bytes"),
        ({"labels/0/2.npy": bytes(20_000_000)}, {}, "20,000,000 bytes"),
        ({"labels/0/2.npy": np.full(120, 5)}, {}, "outside -3 to 4"),
        ({"labels/0/2.npy": np.zeros(119, int)}, {}, "119 values"),
        ({"labels/0/2.npy": np.array([{}] * 3)}, {}, "wrong type"),
        ({"design/drawn.npy": np.zeros(40, int)}, {}, "twice"),
        ({"design/stratum.npy": None}, {}, "has no design/stratum.npy"),
        ({"columns/0.jsonl": b'["a"]\n'}, {}, "no text"),
    ]
    for changes, manifest, message in cases:
        with pytest.raises(voirdire.InputError, match=message):
            voirdire.audit(rewritten(small, changes, **manifest))


@pytest.mark.slow
def test_no_cut_or_changed_byte_gives_other_numbers_or_a_crash(small):
    whole, broken, refused = small.read_bytes(), small.with_name("broken.zip"), 0
    for at in np.random.default_rng(0).integers(60, len(whole), 30).tolist():
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            broken.write_bytes(content)
            try:
                assert voirdire.audit(broken).to_dict()["bundle"]["reproduced"]
            except voirdire.InputError:
                refused += 1
    assert refused > 45
