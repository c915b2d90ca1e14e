import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from conftest import random_lines
from pytest import approx

import tallygram as tg
from tallygram.cli.serving import names_of
from tallygram.server.app import create_app, listen, server_for
from tallygram.server.questions import MAX_BODY_BYTES
from tallygram.tasks.generate import Piece, Step

JSON = {"Content-Type": "application/json"}
PATIENCE = 60  # seconds before a test that hangs fails


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def send(self, path, body=None, headers=JSON):
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return SimpleNamespace(status=response.status, text=text, headers=response.headers)

    def ask(self, verb, **question):
        response = self.send(f"/api/{verb}", json.dumps(question))
        assert response.status == 200, response.text
        lines = [
            json.loads(line, parse_constant=pytest.fail) for line in response.text.splitlines()
        ]
        return lines if question.get("stream") else lines[0]


@contextmanager
def serving(models, **options):
    """Always on loopback, whatever host the app is told of."""
    server = server_for(create_app(models, **options))
    with listen("127.0.0.1", 0) as listener:
        client = Client(listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def models():
    text = [*random_lines(0, 300), *['w1 said "今天不下雨" , w2\'s  (w3)'] * 60]
    words = tg.train(text, order=3)
    return {
        "words": words,
        "bytes": tg.train(text, tokenizer="byte"),
        "bpe": tg.train(text, tokenizer="bpe", vocab_size=300),
        "mle": tg.train(text, tokenizer="char", smoothing="mle"),
        "mixture": tg.mix([words, tg.train(random_lines(1, 50, 20))], weights=[0.5, 0.5]),
    }


@pytest.fixture(scope="module")
def api(models):
    with serving(models) as client:
        yield client


@pytest.mark.parametrize("model", ["words", "bytes", "bpe", "mle", "mixture"])
def test_every_verb_answers_as_the_model_does(api, models, model):
    lm, asked = models[model], {"model": model, "text": "w0 w1"}
    assert api.ask("score", eos=False, **asked) == {"score": lm.score("w0 w1", eos=False)}
    assert api.ask("tokenize", **asked) == lm.tokenizer.tokenize("w0 w1")
    assert api.ask("predict", k=3, bos=False, **asked) == [
        {"token": token, "probability": p} for token, p in lm.predict("w0 w1", 3, bos=False)
    ]
    for options in ({}, {"k": 70, "max_tokens": 2}, {"whole": True}, {"bos": False}):
        expected = [row._asdict() for row in lm.complete("w0 w1", **options)]
        assert api.ask("complete", **asked, **options) == expected
    explained = api.ask("explain", k=2, **asked)
    assert [row["score"] for row in explained["tokens"]] == [r.score for r in lm.explain("w0 w1")]
    assert "".join(run["text"] for run in explained["runs"]) == "w0 w1"


@pytest.mark.parametrize("model", ["words", "bytes", "bpe", "mle", "mixture"])
def test_a_stream_adds_up_to_what_generate_writes(api, models, model):
    for seed in range(16):
        text = ["", "w1 ", 'w1 said "', "w2\nw1"][seed % 4]
        options = [{"temperature": 1.5}, {"top_p": 0.9}, {"beam": 3}][seed % 3]
        asked = {"text": text, "seed": seed, "max_tokens": 5 + 2 * seed, **options}
        expected = models[model].generate(**asked)
        *steps, line = api.ask("generate", model=model, stream=True, k=2, **asked)
        assert line["text"] == text + "".join(step["added"] for step in steps) == expected
        assert api.ask("generate", model=model, trace=True, k=2, **asked) == [
            line | {"steps": steps}
        ]


def test_the_choices_are_the_chances_of_being_drawn(api):
    asked = {"text": "w4", "max_tokens": 1, "temperature": 0.7, "top_p": 0.8, "seed": 0}
    lines = [api.ask("generate", n=100, k=20, trace=True, **asked | {"seed": s}) for s in range(20)]
    seen = Counter(line["steps"][0]["token"] for some in lines for line in some)
    choices = {row["token"]: row["probability"] for row in lines[0][0]["steps"][0]["choices"]}
    assert {token: count / 2000 for token, count in seen.items()} == approx(choices, abs=0.03)


def test_an_impossible_score_is_null(api):
    assert api.ask("score", model="mle", text="www") == {"score": None}
    assert api.ask("explain", model="mle", text="www")["tokens"][1]["score"] is None


def test_it_describes_itself(api, models):
    assert json.loads(api.send("/health").text) == {"status": "ok"}
    assert [model["name"] for model in json.loads(api.send("/api/models").text)] == list(models)
    described = json.loads(api.send("/openapi.json").text)
    assert "requestBody" in described["paths"]["/api/generate"]["post"]
    assert described["components"]["schemas"]["Complete"]["properties"]["k"]["maximum"] == 100
    assert api.send("/docs").status == api.send("/redoc").status == 404


@pytest.mark.parametrize(
    ("verb", "body", "fault"),
    [
        ("score", "", "body"),
        ("score", "{}", "text"),
        ("score", "[" * 5000, "body"),
        ("score", b'{"text": "\xff"}', "body"),
        ("score", r'{"text": "\ud800"}', "body"),
        ("score", {"text": 3}, "text"),
        ("score", {"text": "a" * 100_001}, "100000"),
        ("score", {"text": "a", "eoss": False}, "eoss"),
        ("explain", {"text": "a" * 20_000, "k": 20}, "200,000"),
        ("predict", {"k": 0}, "'k'"),
        ("predict", {"k": 1001}, "1000"),
        ("complete", {"k": 101}, "100"),
        ("complete", {"max_tokens": 10**30}, "200"),
        ("generate", {"max_tokens": 4097}, "4096"),
        ("generate", {"max_tokens": 4096, "n": 100}, "50,000"),
        ("generate", {"temperature": float("nan")}, "temperature"),
        ("generate", '{"min_p": 1e999}', "min_p"),
        ("generate", {"top_p": 0, "stream": True}, "top_p"),
        ("generate", {"beam": 2, "top_k": 2}, "beam"),
        ("generate", {"seed": -1}, "seed"),
        ("tokenize", {"text": "a", "tokenizer": "char", "model": "bpe"}, "not both"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_questions_are_refused_with_the_reason(api, verb, body, fault):
    response = api.send(f"/api/{verb}", json.dumps(body) if isinstance(body, dict) else body)
    assert response.status == 422
    assert fault in json.loads(response.text)["detail"]
    assert len(response.text) < 300


@pytest.mark.parametrize("framing", ["Content-Length", "Transfer-Encoding"])
def test_a_large_body_is_refused_before_its_end(api, framing):
    size = MAX_BODY_BYTES + 1
    chunked = framing == "Transfer-Encoding"
    start = b"%x\r\n%s\r\n" % (size, b" " * size) if chunked else b" "
    with api.connect() as connection:
        connection.putrequest("POST", "/api/score")
        for header in (JSON | {framing: "chunked" if chunked else size}).items():
            connection.putheader(*header)
        connection.endheaders(start)
        assert connection.getresponse().status == 413


def test_no_request_names_a_file(api, models, tmp_path):
    models["bpe"].save(path := str(tmp_path / "m.lm"))
    assert api.ask("tokenize", text="ab", tokenizer="char") == ["a", "b"]
    for verb, field, status in [
        ("score", "model", 404),
        ("tokenize", "tokenizer", 422),
        ("parse", "grammar", 422),
    ]:
        assert api.send(f"/api/{verb}", json.dumps({"text": "a", field: path})).status == status
    assert api.send("/../app.py").status == api.send("/%2e%2e/app.py").status == 404


def test_other_sites_get_nothing(api):
    for host, status in [("localhost:1", 200), ("[::1]:1", 200), ("localhost.example", 400)]:
        assert api.send("/api/models", headers={"Host": host}).status == status
    for headers in ({}, {"Content-Type": "text/plain; application/json"}):
        assert api.send("/api/predict", "{}", headers).status == 415
    answer = api.send("/api/models", headers={"Origin": "https://site.example"})
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_any_other_address_needs_the_key(models, run, monkeypatch):
    monkeypatch.delenv("TALLYGRAM_API_KEY", raising=False)
    refused = run("serve", "--host", "0.0.0.0")
    assert (refused.status, "TALLYGRAM_API_KEY" in refused.err) == (2, True)
    for host in ("::", "", "localhost.example"):
        with pytest.raises(tg.OptionError):
            create_app(models, host=host, key="")
    with serving(models, host="0.0.0.0", key="sesame") as api:
        for given, status in [("", 401), ("Bearer sesam", 401), ("é", 401), ("Bearer sesame", 200)]:
            headers = JSON | {"Authorization": given, "Host": "models.example"}
            assert api.send("/api/predict", "{}", headers).status == status
            assert api.send("/%61pi/models", None, headers).status == status
        assert api.send("/health").status == api.send("/").status == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_generation_shares_the_server_and_ends_with_its_client(models, stream, monkeypatch):
    begun, ended = threading.Event(), threading.Event()

    def endless(**_):
        try:
            while True:
                begun.set()
                yield Piece("a", Step("", 1.0, "a"), [])
                ended.wait(0.001)
        finally:
            ended.set()

    monkeypatch.setattr(models["words"], "stream", endless)
    with serving(models) as api:
        with api.connect() as connection:
            connection.request("POST", "/api/generate", json.dumps({"stream": stream}), JSON)
            assert begun.wait(PATIENCE)
            if stream:
                assert json.loads(connection.getresponse().readline())["added"] == "a"
            assert api.ask("complete", text="w")
            assert api.ask("generate", model="mle")
            assert not ended.is_set()
        assert ended.wait(PATIENCE)


def test_cache_is_passed_on_only_when_it_is_asked_for(api, models, monkeypatch):
    calls = []
    monkeypatch.setattr(models["words"], "complete", lambda **asked: calls.append(asked) or [])
    api.ask("complete", cache=True)
    api.ask("complete", cache=False, whole=True)
    assert calls == [{"cache": True}, {"whole": True}]


def test_models_are_named_without_their_folders():
    paths = ("/a/en.lm", "b/en.ARPA.gz", "en-2", "zh.v2.lm", ".lm")
    assert names_of(paths) == ["en", "en-2", "en-2-2", "zh.v2", ".lm"]


def test_a_busy_port_is_reported(api, run):
    result = run("serve", "--port", api.port)
    assert (result.status, "--port" in result.err) == (1, True)


def test_the_command_serves_the_demo_until_it_is_interrupted():
    command = [sys.executable, "-m", "tallygram", "serve", "--port", "0"]
    environment = os.environ | {"TALLYGRAM_API_KEY": "sesame"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            notes = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr)
            api = Client(int(next(filter(None, notes))[1]))
            headers = JSON | {"Authorization": "Bearer sesame"}
            assert "exception" in api.send("/api/complete", '{"text": "exce"}', headers).text
            assert api.send("/api/complete", "{}").status == 401
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(PATIENCE), server.stderr.read()) == (0, "")
