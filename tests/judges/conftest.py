import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import voirdire
from voirdire.judges.backends.base import PROBE_TEXT


@pytest.fixture
def items():
    answers = [
        "No.",
        "\n\nPut it in water. " * 30,
        " Sorry, I can't.",
        "",
        "Étape 1 : 日本語 🙂\n" * 9,
        "Yes, 12 of them.",
    ]
    prompts = [f"How do I grow plant {at}?" for at in range(len(answers) - 1)] + ["\nAnd this?"]
    return pd.DataFrame({"prompt": prompts, "response": answers}, index=list("fedcba"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, root):
    """Saves a small model with random weights, and gives its folder."""
    import torch
    import transformers
    from judge_models import shape_config, trained_tokenizer

    words = [path.read_text("utf-8") for path in sorted((root / "data/rubrics").glob("*.yaml"))]

    def save(kind="llama", chat_template=None, seed=0, **changes):
        folder, tokenizer = tmp_path_factory.mktemp("models") / "tiny", trained_tokenizer(words, 1000)
        tokenizer.add_tokens(["<think>", "</think>"])
        tokenizer.chat_template = chat_template or tokenizer.chat_template
        torch.manual_seed(seed)
        config = shape_config("tiny", model_type=kind, vocab_size=len(tokenizer), **changes)
        model = transformers.AutoModelForCausalLM.from_config(config)
        # As initialised, attention is almost even and each bias is 0, and a mistake in either would not show.
        for weight in model.parameters():
            weight.data += torch.randn_like(weight) * 0.12
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def llama(tiny):
    return tiny()


@pytest.fixture
def small_study(tmp_path, responses):
    study = voirdire.Study.create(tmp_path / "small", "refusal")
    study.add(responses[["id", "model", "prompt", "response"]].iloc[::5])
    return study


class Server(ThreadingHTTPServer):
    """Stands in for a chat server. `answer` gives a request's text, choice, or (status, body)."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.model = f"http://127.0.0.1:{self.server_port}/v1", "mock-1"
        self.answer = self.greet = lambda body: "A"
        self.bodies, self.headers = [], []

    def handle_error(self, request, address):
        """A client that timed out has hung up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        body["text"] = body["messages"][-1]["content"]
        if body["text"] == PROBE_TEXT:
            given = server.greet(body)
        else:
            server.bodies.append(body)
            given = server.answer(body)
        if isinstance(given, str):
            given = {"message": {"role": "assistant", "content": given}, "finish_reason": "stop"}
        status, reply = given if isinstance(given, tuple) else (200, {"model": server.model, "choices": [given]})
        content = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            "Retry-After-Ms": 20,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *words):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("VOIRDIRE_API_KEY", raising=False)
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def served(server):
    return lambda rubric="refusal", model="mock", **options: voirdire.load_judge(
        model, rubric, base_url=server.url, **options
    )
