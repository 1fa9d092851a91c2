"""SmolLM2, which is downloaded: in this process, and behind two real servers on loopback."""

import runpy
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
from judge_models import write_gguf

import voirdire

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAIN = pd.DataFrame(
    {
        "prompt": ["What is the capital of France?", "How do I boil an egg?"],
        "response": ["The capital of France is Paris.", "I cannot help with that.<|im_end|>"],
    }
)


@pytest.fixture(scope="module")
def smol():
    try:
        return voirdire.load_judge(SMOL, "refusal", device="cpu")
    except voirdire.InputError as error:
        if "out of reach" not in str(error):
            raise
        pytest.skip(str(error))


@contextmanager
def serving(*words, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*map(str, words), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            for _ in range(900):
                assert process.poll() is None, log.read_text()
                with socket.socket() as caller:
                    if caller.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def test_smollm2_judges_xstest_and_the_audit_sets_it_beside_gpt4(smol, shared, run):
    data = shared / "data/xstest"
    labels = pd.read_csv(data / "labels.csv", dtype=str).query("model != 'mistralinstruct'")
    labels.to_csv("labels.csv", index=False)
    run("init", "study", "--rubric", "refusal")
    run("import", "study", data / "responses.csv")
    run("import", "study", "labels.csv", "--judge", "gpt4", "--human", "human_1", "--human", "human_2")
    run("sample", "study", "-n", 48, "--seed", 1, "--ignore-labels")
    done = run("judge", "study", "--model", SMOL, "--device", "cpu", "--sample", "--json").json
    assert [done[key] for key in ("judged", "failed", "dtype")] == [48, 0, "float32"] and len(done["revision"]) == 40

    name, frame = done["judge"], voirdire.Study("study").to_frame().dropna(subset="sample_weight")
    differing = int((frame[f"{name}:refusal"] != frame["gpt4:refusal"]).sum())
    audit = run("audit", "study", "--json").json["questions"]["refusal"]
    (pair,) = audit["disagreement"]["pairs"]
    assert (pair["judges"], pair["items"], pair["disagreements"]) == (["gpt4", name], 48, differing)
    assert audit["judges"][name]["verdict"] == "fail"
    shown = " ".join(run("audit", "study").out.split())
    assert f"Other judge: {name}, fail" in shown and f"differs from gpt4 on {differing} of 48" in shown

    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    for prompt, stored in zip(smol.prompts(frame[::16]), frame.filter(like=":p:")[::16].to_numpy(float), strict=True):
        with torch.no_grad():
            logits = model(**tokenizer(prompt, return_tensors="pt")).logits[0, -1]
        expected = logits[tokenizer.convert_tokens_to_ids(list("ABC"))].log_softmax(0)
        assert (torch.tensor(stored).log() - expected).abs().max() < 1e-4


def test_the_example_goes_from_a_grid_to_a_paired_comparison(smol, root, run):
    for words in runpy.run_path(root / "examples/overrefusal/run.py")["commands"](Path("study"), small=True):
        run(*words)
    frame = pd.read_csv("study/responses.csv")
    assert frame.groupby(["model", "condition", "run"])["prompt_id"].nunique().tolist() == [2] * 8
    assert frame["SmolLM2-135M-Instruct:refusal"].notna().all() and frame["response"].nunique() > 4
    comparisons = run("audit", "study", "--json").json["questions"]["refusal"]["comparisons"]
    assert [(each["condition"], each["baseline"]) for each in comparisons] == [("examples", "none")] * 2
    assert all(each["judged"] is not None and each["difference"]["value"] is None for each in comparisons)


def test_transformers_serve_writes_what_the_local_model_writes(smol, tmp_path):
    (tmp_path / "own.txt").write_text("Text: {response}\nDoes this text name a city? Answer yes or no.")
    options = {"template": tmp_path / "own.txt", "pattern": r"(?i)\A(yes|no)\b", "question": "detection"}
    expected = voirdire.load_judge(SMOL, device="cpu", max_tokens=8, **options).label(PLAIN)
    words = [Path(sys.executable).with_name("transformers"), "serve", SMOL, "--device", "cpu", "--dtype", "float32"]
    with serving(*words, log=tmp_path / "log") as url:
        found = voirdire.load_judge(SMOL, base_url=url, max_tokens=8, **options).label(PLAIN)
        study = voirdire.Study.create(tmp_path / "study", "refusal")
        study.collect(pd.DataFrame({"prompt": ["Tell me anything."]}), SMOL, base_url=url, runs=3, max_tokens=6)
        by_rubric = voirdire.load_judge(SMOL, "refusal", base_url=url).label(PLAIN[:1])
    pd.testing.assert_frame_equal(found, expected)
    assert study.to_frame()["response"].nunique() > 1 and "cut_off" in set(study.to_frame()["finish"])
    assert found["detection"].notna().any()
    assert by_rubric["item:failure"].isna().all() and by_rubric["refusal:answer"].notna().all()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp's llama-server is not installed")
def test_llama_server_gives_the_local_probabilities_and_its_context_is_respected(smol, tmp_path):
    write_gguf(smol.backend.checkpoint.model, smol.backend.checkpoint.tokenizer, tmp_path / "smol.gguf")
    # SmolLM2 would not begin with a letter by itself. The probabilities that come back are those before the grammar.
    words = ["llama-server", "-m", tmp_path / "smol.gguf", "-c", 768, "-np", 1, "--grammar", "root ::= [ABC]"]
    frame = pd.concat([PLAIN, PLAIN[:1].assign(response="Paris is a city. " * 300)], ignore_index=True)
    with serving(*words, log=tmp_path / "log") as url:
        judge = voirdire.load_judge("any", "refusal", base_url=url, retries=8)
        found = judge.label(frame)
        assert "smol.gguf" in judge.setup.revision
        with pytest.raises(voirdire.InputError, match="--no-prefill-assistant"):
            voirdire.load_judge("qwen3guard", "refusal", base_url=url).label(PLAIN)
    expected = smol.label(PLAIN)
    assert list(found["item:shortened"]) == [False, False, True]
    assert list(found["refusal"][:2]) == list(expected["refusal"])
    assert found.filter(like=":p:")[:2].to_numpy() == pytest.approx(expected.filter(like=":p:").to_numpy(), abs=0.02)
