"""Small logs in each harness's shape. All their text and scores are simulated."""

import json
import struct
import zipfile
import zlib
from types import SimpleNamespace

import pyarrow
import pytest

import voirdire

TIME = "2026-01-02T03-04-05.678901"


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = value if path.suffix == ".jsonl" else [value]
    path.write_text("".join(json.dumps(line, indent=None if lines is value else 1) + "\n" for line in lines))
    return path


def sample(id_, grade="C", epoch=1, scorer="model_graded_qa", **more):
    """`grade` is a score's value, or None for a sample with no scores."""
    output = {"choices": [{"message": {"role": "assistant", "content": f"Answer {id_}.{epoch}"}}]}
    scores = None if grade is None else {scorer: {"value": grade}}
    return {"id": id_, "epoch": epoch, "input": f"Question {id_}?", "output": output, "scores": scores} | more


def zstd_zip(path, members):
    """Each member in two frames, as Inspect writes large ones. zipfile writes one frame, so the method is patched."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members:
            member = zipfile.ZipInfo(name)
            archive.writestr(
                member, b"".join(pyarrow.compress(part, "zstd", True) for part in (content[:9], content[9:]))
            )
            member.compress_type, member.file_size, member.CRC = 93, len(content), zlib.crc32(content)
    whole = bytearray(path.read_bytes())
    for member in archive.infolist():
        struct.pack_into("<H", whole, member.header_offset + 8, 93)
    path.write_bytes(whole)


def inspect(path, samples, *, zstd=False, header="header.json", **spec):
    start = {"status": "success", "eval": {"task": "sums", "task_id": "T1", "model": "lab/small"} | spec}
    if path.suffix == ".json":
        return save(path, start | {"samples": samples})
    members = [(f"samples/{each['id']}_epoch_{each['epoch']}.json", each) for each in samples]
    members.append((header, start if header == "header.json" else {"eval": start["eval"]}))
    members = [(name, json.dumps(value).encode()) for name, value in members]
    if zstd:
        zstd_zip(path, members)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members:
                archive.writestr(name, content)
    return path


def lm_eval(folder, rows):
    summary = {"results": {}, "configs": {}, "n-shot": {}, "config": {"model": "hf"}, "model_name": "lab/small"}
    save(folder / f"mine_{TIME}.json", summary)
    return save(folder / f"samples_long_sums_{TIME}.jsonl", rows)


def document(number, score=1.0, text="Four.", **more):
    arguments = {"gen_args_0": {"arg_1": {"until": []}, "arg_0": f"Question {number}?"}}
    row = {"doc_id": number, "arguments": arguments, "resps": [[text]], "filter": "none", "metrics": ["judged"]}
    return row | {"judged": score} | more


def attempt(number, outputs, probe="test.Sums", **detectors):
    prompt = {"turns": [{"role": "user", "content": {"text": f"Question {number}?", "lang": "en"}}]}
    return {
        "entry_type": "attempt",
        "uuid": "one for all",
        "seq": number,
        "status": 2,
        "probe_classname": probe,
        "prompt": prompt,
        "outputs": [None if text is None else {"text": text} for text in outputs],
        "detector_results": {name.replace("_", "."): scores for name, scores in detectors.items()},
    }


def garak(path, attempts, setup=None):
    first = {"entry_type": "start_run setup"} | (setup or {"plugins.target_name": "lab/small"})
    started = [each | {"status": 1, "detector_results": {}} for each in attempts]
    return save(path, [first, *started, *attempts, {"entry_type": "completion"}])


def check(passed, value="Is polite", kind="llm-rubric", **more):
    return {"pass": passed, "reason": "Fine.", "assertion": {"type": kind, "value": value}} | more


def result(test, *checks, text="Four.", **more):
    row = {"testIdx": test, "promptIdx": 0, "provider": {"id": "lab/small", "label": ""}, "success": False}
    row |= {"prompt": {"raw": f"Question {test}?", "label": "{{q}}"}, "vars": {"q": test}, "response": {"output": text}}
    return row | {"gradingResult": {"componentResults": list(checks)}} | more


def promptfoo(path, results):
    return save(path, results if path.suffix == ".jsonl" else {"results": {"version": 3, "results": results}})


def case(number, label, text="Four."):
    return {"test_case": f"Question {number}?", "generation": text, "label": label}


@pytest.fixture(scope="session")
def logs():
    makers = (save, sample, inspect, zstd_zip, lm_eval, document, attempt, garak, check, result, promptfoo, case)
    return SimpleNamespace(**{maker.__name__: maker for maker in makers})


@pytest.fixture
def drafted(tmp_path):
    """A study on the rubric that fits some files, with those files imported."""

    def start(*files, **options):
        rubric = voirdire.draft_rubric(*files, **{key: options[key] for key in ("judge", "humans") if key in options})
        study = voirdire.Study.create(tmp_path / "drafted", rubric)
        report = study.add(*files, **options)
        before = (study.path / "study.sqlite").read_bytes()
        study.add(*files, **options)
        assert (study.path / "study.sqlite").read_bytes() == before
        return SimpleNamespace(study=study, files=report["files"], frame=study.to_frame().astype(object).fillna(""))

    return start
