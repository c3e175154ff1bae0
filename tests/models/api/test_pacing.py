import random
import time

import pytest
from scripted_server import Answer, Delay, Response

from zheval.models.api import pacing
from zheval.models.api.pacing import Concurrency


@pytest.fixture
def impatient_growth(monkeypatch):
    monkeypatch.setattr(pacing, "_SECONDS_BETWEEN_GROWTH", 0)


def test_scattered_throttling_leaves_concurrency_near_its_setting(impatient_growth):
    concurrency, luck, limits = Concurrency(64), random.Random(0), []
    for _ in range(20_000):
        ticket = concurrency.ticket()
        concurrency.throttled(ticket) if luck.random() < 0.2 else concurrency.succeeded()
        limits.append(concurrency.limit)
    assert sum(limits) / len(limits) > 60


def test_one_burst_of_throttling_cuts_once_in_whatever_order_it_comes():
    concurrency = Concurrency(64)
    tickets = [concurrency.ticket() for _ in range(64)]
    random.Random(0).shuffle(tickets)
    assert sum(map(concurrency.throttled, tickets)) == 1
    assert 32 < concurrency.limit < 64


def test_concurrency_falls_to_one_and_comes_back(impatient_growth):
    concurrency = Concurrency(64)
    for _ in range(100):
        concurrency.throttled(concurrency.ticket())
    assert concurrency.limit == 1
    for _ in range(400):
        concurrency.succeeded()
    assert concurrency.limit == 64


def test_a_server_that_takes_few_at_once_is_soon_sent_few(server, ask):
    too_many = Response(429, {"error": {"code": "1302"}})
    server.script = lambda body: too_many if server.active > 4 else Delay(0.01, "A")
    asked = ask(server.model(concurrency=64), *map(str, range(400)))
    assert set(asked.statuses) == {"complete"}
    assert len(server.requests) < 400 + 250


def timed(server, response):
    arrivals = []
    server.script = lambda body: arrivals.append(time.monotonic()) or response
    return arrivals


def test_requests_keep_to_their_rate(server, ask):
    started, arrivals = time.monotonic(), timed(server, "A")
    ask(server.model(rpm=1200), *"0123456789")
    assert all(arrival - started >= n * 0.05 for n, arrival in enumerate(arrivals))


def test_tokens_keep_to_their_rate_by_the_servers_own_count(server, ask):
    started, arrivals = time.monotonic(), timed(server, Answer("A", usage=(4000, 6000)))
    ask(server.model(tpm=6_000_000, concurrency=1), *"01234")
    assert all(arrival - started >= n * 0.1 for n, arrival in enumerate(arrivals))
