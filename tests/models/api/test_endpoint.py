"""Addresses, keys and proxies."""

import base64
import json

import pytest
from scripted_server import Answer, Response, ScriptedServer

from zheval.core.errors import InputError, StopError
from zheval.models.api import PRESETS
from zheval.models.pool import build_backend

KEY = "sk-0f3a9c21d7e84b65a1c2"
HOSTED = [kind for kind, preset in PRESETS.items() if preset.key_variables]


def backend(spec):
    return build_backend(spec)[0]


@pytest.mark.parametrize("kind", HOSTED)
def test_a_missing_key_is_named_when_it_is_first_needed(ask, kind):
    assert backend(f"{kind}:m").hosted
    with pytest.raises(InputError, match=f"{PRESETS[kind].key_variables[0]} is not set"):
        ask(f"{kind}:m")


@pytest.mark.parametrize("kind", HOSTED)
def test_a_presets_key_is_not_sent_to_another_host(server, ask, monkeypatch, kind):
    monkeypatch.setenv(PRESETS[kind].key_variables[0], KEY)
    ask(server.model(kind=kind))
    assert KEY not in repr(server.headers)
    assert not backend(server.model(kind=kind)).hosted


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ("dashscope:m", True),
        ("dashscope:m,base_url=https://dashscope-intl.aliyuncs.com/compatible-mode/v1", True),
        ("openai:m,base_url=https://dashscope.aliyuncs.com/compatible-mode/v1", True),
        ("dashscope:m,base_url=http://dashscope.aliyuncs.com/compatible-mode/v1", False),
        ("dashscope:m,base_url=https://dashscope.aliyuncs.com:8443/v1", False),
        ("dashscope:m,base_url=https://dashscope.aliyuncs.com.example/v1", False),
        ("dashscope:m,base_url=https://api.deepseek.com", False),
    ],
)
def test_a_providers_own_hosts_are_known_exactly(monkeypatch, spec, sent):
    monkeypatch.setenv("DASHSCOPE_API_KEY", KEY)
    assert backend(spec).endpoint.key() == (KEY if sent else None)


def test_a_relays_key_is_not_sent_to_openai(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    with pytest.raises(InputError, match="OPENAI_BASE_URL is set"):
        ask("openai:m")


def test_a_named_variable_is_sent_and_is_no_part_of_the_identity(server, ask, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\r\n")
    ask(server.model(key_env="MY_KEY"))
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert backend(server.model(key_env="MY_KEY")).identity() == backend(server.model()).identity()


def test_a_key_that_cannot_be_a_header_is_refused_unseen(server, ask, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"“{KEY}”")
    with pytest.raises(InputError, match="MY_KEY") as refusal:
        ask(server.model(key_env="MY_KEY"))
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_never_followed(server, ask, monkeypatch, status):
    monkeypatch.setenv("MY_KEY", KEY)
    with ScriptedServer(lambda body: "A") as elsewhere:
        server.script = lambda body: Response(status, "", {"Location": f"{elsewhere.url}?k={KEY}"})
        with pytest.raises(StopError, match=f"redirect to {elsewhere.url},"):
            ask(server.model(key_env="MY_KEY"))
        assert not elsewhere.requests


@pytest.mark.parametrize(
    "response",
    [
        Response(400, {"error": {"message": f"Cannot use {KEY}"}}),
        Response(400, {"error": {"code": "content_filter", "message": "x" * 580 + KEY}}),
        Response(400, '{"error": "' + KEY.replace("-", "\\u002d") + '"}'),
        Answer(f"Your key is {KEY}", message={"reasoning": KEY}),
    ],
)
def test_a_key_that_the_server_repeats_is_scrubbed(server, ask, monkeypatch, response):
    monkeypatch.setenv("MY_KEY", KEY)
    server.script = lambda body: response
    asked = ask(server.model(key_env="MY_KEY", stream=True))
    assert KEY[:4] not in repr(asked)


@pytest.mark.parametrize(
    "options",
    [
        f"api_key={KEY}",
        f"key_env={KEY}",
        f"key_env=hf_{KEY[3:]}",
        f"base_url=http://me:{KEY}@127.0.0.1:9/v1",
        f"base_url=http://{KEY}@127.0.0.1:9/v1",
        f"base_url=http://127.0.0.1:9/v1?key={KEY}",
        f"base_url=http://127.0.0.1:9/v1#{KEY}",
        f"base_url=http://me:{KEY}@127.0.0.1:port/v1",
        f"proxy=http://me:{KEY}@127.0.0.1:9",
        f"proxy=socks5://me:{KEY}@127.0.0.1:9",
        f"extra={json.dumps({'api_key': KEY})}",
        f"extra={json.dumps({'headers': {'Authorization': KEY}})}",
    ],
)
def test_a_secret_in_the_spec_is_refused_unseen(options):
    with pytest.raises(InputError) as refusal:
        backend(f"openai:m,{options}")
    assert KEY[3:] not in str(refusal.value)


@pytest.mark.parametrize(
    "address", ["", "127.0.0.1:8000/v1", "ftp://127.0.0.1", "http://", "http://["]
)
def test_an_address_that_is_not_one_is_refused(address):
    with pytest.raises(InputError, match="Write it in full"):
        backend(f"vllm:m,base_url={address}")


@pytest.mark.parametrize(
    ("ending", "target"),
    [
        ("/", "/v1/chat/completions"),
        ("/chat/completions", "/v1/chat/completions"),
        ("?api-version=1", "/v1/chat/completions?api-version=1"),
    ],
)
def test_an_address_may_be_pasted_as_providers_print_it(server, ask, ending, target):
    ask(server.model(base_url=server.url + ending))
    assert server.targets == [target]


def test_the_identity_holds_what_changes_a_reply_and_nothing_else():
    changes = [
        "vllm:a",
        "vllm:b",
        "vllm:a,base_url=http://localhost:8001/v1",
        "vllm:a,thinking=true",
        "vllm:a,thinking=false",
        'vllm:a,extra={"min_p":0.1}',
        "vllm:a,logprobs=true",
        "vllm:a,logprobs=true,top_logprobs=5",
        "vllm:a,logprobs=true,completions=false",
    ]
    assert len({json.dumps(backend(spec).identity()) for spec in changes}) == len(changes)
    tuned = "vllm:a,concurrency=2,timeout=9,retries=1,rpm=5,tpm=5,stream=true,proxy=none"
    assert backend(tuned).identity() == backend("vllm:a").identity()


def test_a_proxy_from_the_environment_is_used_and_its_password_hidden(server, ask, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:secret-word@127.0.0.1:{server.port}")
    server.script = lambda body: Response(400, "secret-word is wrong")
    reply = ask("openai:m,base_url=http://model.invalid/v1").reply
    assert server.targets == ["http://model.invalid/v1/chat/completions"]
    assert base64.b64encode(b"me:secret-word").decode() in server.headers[0]["Proxy-Authorization"]
    assert "secret-word" not in reply.error


def test_a_proxy_does_not_see_the_key_of_an_https_endpoint(server, ask, monkeypatch, hurried):
    monkeypatch.setenv("MY_KEY", KEY)
    server.script = lambda body: Response(403)
    proxy = f"http://127.0.0.1:{server.port}"
    with pytest.raises(StopError, match="the proxy answered 403"):
        ask(f"openai:m,base_url=https://model.invalid/v1,key_env=MY_KEY,proxy={proxy}")
    assert KEY not in repr(server.headers)


@pytest.mark.parametrize(
    ("options", "proxied"),
    [
        ("base_url=http://model.invalid/v1", True),
        ("base_url=http://model.invalid/v1,proxy=none", False),
        ("base_url=http://gpu.lab.invalid:8000/v1", False),
        ("base_url=http://localhost:8000/v1", False),
        ("base_url=http://127.0.0.2:8000/v1", False),
        ("base_url=http://[::1]:8000/v1", False),
        ("base_url=http://0.0.0.0:8000/v1", False),
    ],
)
def test_the_environments_proxy_is_never_for_loopback_or_exempt_hosts(
    monkeypatch, options, proxied
):
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", ".lab.invalid")
    assert bool(backend(f"openai:m,{options}").endpoint.proxy()) == proxied
