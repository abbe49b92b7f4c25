"""HTTP itself, who may call, and the limits, as clients meet them."""

import contextlib
import gzip
import http.client
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from server.running import LIMIT_S, Response
from server.scripts import asking

CHAT = "/v1/chat/completions"
MESSAGES = "/v1/messages"
KEY = "open-sesame"
PAGE = "https://chat.test"
BODY_LIMIT = 1 << 20
HELLO = json.dumps({"messages": asking("Hello.")}).encode()
ENDLESS = json.dumps({"messages": asking("a", times=30_000, delay_ms=20), "stream": True}).encode()


class Wire(contextlib.AbstractContextManager):
    """A connection on which a test writes the bytes itself."""

    def __init__(self, server, data=b"", host="127.0.0.1"):
        self.socket = socket.create_connection((host, server.port), LIMIT_S)
        self.file = self.socket.makefile("rb")
        self.send(data)

    def __exit__(self, *error):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def head(self):
        return int(self.file.readline().split()[1]), http.client.parse_headers(self.file)

    def reply(self):
        status, headers = self.head()
        return Response(status, headers, self.file.read(int(headers.get("Content-Length", -1))).decode())

    def has_ended(self):
        return self.file.read() == b""


def head(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def post(body, *headers, path=CHAT):
    return head(f"POST {path}", f"Content-Length: {len(body)}", *headers) + body


def chunked(*pieces):
    chunks = b"".join(b"%x;note=1\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    return head(f"POST {CHAT}", "Transfer-Encoding: chunked") + chunks + b"0\r\nChecked: yes\r\n\r\n"


def exchange(server, data):
    with Wire(server, data) as wire:
        return wire.reply()


def answer(reply):
    assert reply.status == 200, reply.text
    return reply.json()["choices"][0]["message"]["content"]


def refusal(reply, status):
    assert reply.status == status, reply.text
    return reply.json()["error"]["message"]


def padded(size):
    return HELLO.ljust(size)


def await_that(holds):
    deadline = time.monotonic() + LIMIT_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def server(start_scripted):
    with start_scripted("--max-body", BODY_LIMIT) as server:
        yield server


@pytest.fixture(scope="module")
def guarded(start_scripted):
    with start_scripted("--api-key", KEY, "--allow-origin", PAGE, "--allow-host", "gpu.test") as server:
        yield server


def test_one_connection_takes_requests_sent_ahead_and_head_has_no_body(server):
    with Wire(server, post(HELLO) + b"\r\n" + head("HEAD /health") + head("GET /nowhere") + post(HELLO)) as wire:
        assert answer(wire.reply()) == "Hello."
        status, headers = wire.head()
        assert (status, int(headers["Content-Length"])) == (200, len(server.get("/health").text))
        assert wire.reply().status == 404
        assert answer(wire.reply()) == "Hello."
        wire.send(head("GET /health", "Connection: close"))
        assert wire.reply().status == 200 and wire.has_ended()


def test_a_chunked_request_may_arrive_byte_by_byte(server):
    with Wire(server) as wire:
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in chunked(HELLO[:9], HELLO[9:]):
            wire.send(bytes([byte]))
            time.sleep(0.001)
        assert answer(wire.reply()) == "Hello."


def test_a_body_is_asked_for_only_if_it_will_be_read(server):
    with Wire(server, post(HELLO, "Expect: 100-continue").removesuffix(HELLO)) as wire:
        assert wire.head()[0] == 100
        wire.send(HELLO)
        assert answer(wire.reply()) == "Hello."
        wire.send(head(f"POST {CHAT}", f"Content-Length: {BODY_LIMIT + 1}", "Expect: 100-continue"))
        assert wire.reply().status == 413 and wire.has_ended()


def test_a_stream_to_http_1_0_is_not_chunked_and_tells_proxies_not_to_hold_it(server):
    body = json.dumps({"messages": asking(), "stream": True}).encode()
    reply = exchange(server, f"POST {CHAT} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    assert reply.events()[-1] == (None, "[DONE]")
    assert (reply.headers["Cache-Control"], reply.headers["X-Accel-Buffering"]) == ("no-cache", "no")


def test_a_body_needs_no_json_content_type_and_may_have_a_byte_order_mark(server):
    reply = server.post(CHAT, b"\xef\xbb\xbf" + HELLO, {"Content-Type": "application/x-www-form-urlencoded"})
    assert answer(reply) == "Hello."


def test_half_an_emoji_reaches_the_model_as_a_replacement_character(server):
    assert server.post(CHAT, {"messages": [{"role": "user", "content": "cut \ud83d"}]}).status == 200
    assert "cut \ufffd" in server.last_prompt()


BAD_REQUESTS = {
    "compressed": (post(gzip.compress(HELLO), "Content-Encoding: gzip"), 415, "compressed"),
    "not a number": (post(b'{"temperature": NaN}'), 400, "not valid JSON"),
    "not an object": (post(b"[]"), 400, "JSON object"),
    "no body": (head(f"POST {CHAT}"), 400, "no body"),
    "nested": (post(b'{"a":' + b"[" * 10_000), 400, "128 levels"),
    "many values": (post(b'{"a":[' + b"[]," * 200_000 + b"0]}"), 413, "--max-body"),
    "many keys": (post(json.dumps(dict.fromkeys(range(5000))).encode()), 400, "4096 keys"),
    "long header": (head("GET /health", "Cookie: " + "a" * 100_000), 431, "16 KiB"),
    "long headers": (head("GET /health", *["Cookie: " + "a" * 1000] * 17), 431, "16 KiB"),
    "many headers": (head("GET /health", *["A: b"] * 100), 431, "100 lines"),
    "not http": (b"\x16\x03\x01 hello\r\n\r\n", 400, "http://"),
    "two lengths": (post(HELLO, "Content-Length: 1"), 400, "not valid HTTP"),
    "length and chunks": (post(HELLO, "Transfer-Encoding: chunked"), 400, "not valid HTTP"),
    "other coding": (head(f"POST {CHAT}", "Transfer-Encoding: gzip"), 400, "Transfer-Encoding"),
    "bad chunk": (head(f"POST {CHAT}", "Transfer-Encoding: chunked") + b"xyz\r\n", 400, "not valid HTTP"),
    "no host": (b"GET /health HTTP/1.1\r\n\r\n", 400, "Host"),
    "two hosts": (head("GET /health", "Host: a.test"), 400, "Host"),
    "v1 lacking": (post(HELLO, path="/chat/completions"), 404, "add /v1"),
    "v1 doubled": (post(HELLO, path="/v1/v1/messages"), 404, "take /v1 off"),
    "method": (head(f"GET {CHAT}"), 405, "Use POST"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_is_told_its_cause_briefly(server, case):
    data, status, words = BAD_REQUESTS[case]
    message = refusal(exchange(server, data), status)
    assert words in message and len(message) < 300


def test_a_refusal_has_its_protocols_form(server, conforms):
    conforms("ErrorResponse", server.get(CHAT).json())
    assert server.get(CHAT).headers["Allow"] == "POST"
    for reply, kind in [
        (server.post("/v1" + MESSAGES, {}), "not_found_error"),
        (server.get("/v1/files", {"anthropic-version": "2023-06-01"}), "not_found_error"),
        (server.post(MESSAGES, {}, {"Cookie": "a" * 20_000}), "request_too_large"),
    ]:
        assert (reply.json()["type"], reply.json()["error"]["type"]) == ("error", kind)


@pytest.mark.parametrize("frame", [post, chunked])
def test_a_body_may_be_as_large_as_the_limit_and_no_larger(server, frame):
    for size in (16 << 10, (16 << 10) + 1, BODY_LIMIT):
        assert answer(exchange(server, frame(padded(size)))) == "Hello."
    assert "--max-body" in refusal(exchange(server, frame(padded(BODY_LIMIT + 1))), 413)


def test_clients_that_send_all_before_they_read_see_why_they_were_refused(server, guarded):
    import anthropic
    import openai

    request = {"model": "any", "max_tokens": 1, "messages": [{"role": "user", "content": "a" * 20 * BODY_LIMIT}]}
    with pytest.raises(anthropic.RequestTooLargeError, match="--max-body"):
        server.anthropic().messages.create(**request)
    with pytest.raises(openai.AuthenticationError, match="--api-key") as caught:
        guarded.openai(api_key="wrong").chat.completions.create(**request)
    assert caught.value.code == "invalid_api_key"


def test_small_requests_go_on_while_large_ones_wait_their_turn(server):
    request = post(padded(BODY_LIMIT))
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        wires = [stack.enter_context(Wire(server, request[:30_000])) for _ in range(4)]
        assert answer(server.post(CHAT, HELLO)) == answer(exchange(server, chunked(HELLO))) == "Hello."
        list(pool.map(lambda wire: wire.send(request[30_000:]), wires))
        assert [answer(wire.reply()) for wire in wires] == ["Hello."] * 4


def test_the_key_is_checked_before_the_body_is_read_and_may_be_in_either_header(guarded):
    reply = exchange(guarded, head(f"POST {MESSAGES}", "Content-Length: 10", "Expect: 100-continue"))
    assert "--api-key" in refusal(reply, 401)
    assert (reply.json()["error"]["type"], reply.headers["WWW-Authenticate"]) == ("authentication_error", "Bearer")
    for header in (f"Authorization: Bearer {KEY}", f"X-Api-Key: {KEY}"):
        assert answer(exchange(guarded, post(HELLO, header))) == "Hello."


def test_a_page_of_another_origin_or_a_rebound_name_is_refused_unless_a_flag_allows_it(server, guarded):
    assert f"--allow-origin {PAGE}" in refusal(server.post(CHAT, HELLO, {"Origin": PAGE}), 403)
    assert "--allow-origin" in refusal(guarded.post(CHAT, HELLO, {"Origin": "null"}), 403)
    rebound = {"Host": f"gpu.test:{server.port}", "Origin": f"http://gpu.test:{server.port}"}
    assert "--allow-host gpu.test" in refusal(server.get("/", rebound), 403)
    assert answer(server.post(CHAT, HELLO, {"Origin": server.url})) == "Hello."
    assert answer(guarded.post(CHAT, HELLO, {"Origin": PAGE})) == answer(guarded.post(CHAT, HELLO, rebound)) == "Hello."


def test_an_allowed_page_may_ask_first_without_a_key_and_read_errors_and_streams(server, guarded):
    question = head(f"OPTIONS {CHAT}", f"Origin: {PAGE}", "Access-Control-Request-Method: POST", "Connection: close")
    assert "Access-Control-Allow-Origin" not in exchange(server, question).headers
    leave = exchange(guarded, question)
    assert (leave.status, leave.text, leave.headers["Access-Control-Allow-Headers"]) == (204, "", "*, Authorization")
    refused = exchange(guarded, post(HELLO, f"Origin: {PAGE}"))
    streamed = guarded.post(CHAT, {"messages": asking(), "stream": True}, {"Origin": PAGE})
    assert (refused.status, streamed.status) == (401, 200)
    assert [reply.headers["Access-Control-Allow-Origin"] for reply in (leave, refused, streamed)] == [PAGE] * 3


def test_beyond_the_connection_limit_a_client_is_told_to_retry(own_scripted):
    server = own_scripted("--max-connections", 2)
    with Wire(server, post(ENDLESS)) as first, Wire(server, post(ENDLESS)) as second:
        assert first.head()[0] == second.head()[0] == 200
        reply = server.post(MESSAGES, HELLO)
        assert "--max-connections" in refusal(reply, 503)
        assert (reply.json()["error"]["type"], reply.headers["Retry-After"]) == ("overloaded_error", "1")
    await_that(lambda: server.get("/health").status == 200)


def test_an_idle_connection_makes_way(own_scripted):
    server = own_scripted("--max-connections", 1)
    with Wire(server, head("GET /health")) as idle:
        assert idle.reply().status == 200
        deadline = time.monotonic() + 60  # well before it would time out
        while server.get("/health").status != 200:
            assert time.monotonic() < deadline
        assert idle.has_ended()


def test_a_silent_client_is_dropped_and_a_slow_one_is_told_why(own_scripted):
    server = own_scripted("--idle-timeout", 1)
    with Wire(server) as silent, Wire(server, b"GET /health HT") as stalled, Wire(server) as dripping:
        dripping.send(head(f"POST {CHAT}", "Content-Length: 1000"))
        dripping.socket.settimeout(0.1)
        for _ in range(999):
            dripping.send(b" ")
            with contextlib.suppress(TimeoutError):
                dripping.socket.recv(1, socket.MSG_PEEK)
                break
        dripping.socket.settimeout(LIMIT_S)
        assert "--idle-timeout" in refusal(dripping.reply(), 408)
        assert stalled.reply().status == 408 and silent.has_ended()


def test_a_hang_up_is_noticed_though_nothing_is_being_sent(own_scripted):
    server = own_scripted("--keep-alive", 3600)
    with Wire(server, post(ENDLESS.replace(b"true", b"null"))):
        await_that(lambda: server.get("/profile").json()["running"])
    await_that(lambda: server.get("/profile").json()["turns"])
    assert server.get("/profile").json()["turns"][0]["finish_reason"] == "cancelled"


def test_running_out_of_descriptors_only_delays_clients(own_scripted, build_dir):
    if b"__ubsan" in (build_dir / "tests" / "scripted_server").read_bytes():
        pytest.skip("the sanitizer's own checks need a free descriptor")
    server = own_scripted("--prefix-cache", "memory")
    with Wire(server, head("GET /health")) as first:
        assert first.reply().status == 200
        most = len(os.listdir(f"/proc/{server.process.pid}/fd")) + 3
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (most, most))
        with contextlib.ExitStack() as stack:
            wires = [stack.enter_context(Wire(server, post(HELLO))) for _ in range(20)]
            assert [answer(wire.reply()) for wire in wires] == ["Hello."] * 20


def test_a_drain_ends_what_is_under_way_and_waits_for_no_idle_or_stalled_client(own_scripted):
    server = own_scripted("--idle-timeout", 86400, "--drain-timeout", 86400)
    flood = {"messages": asking("a", times=30_000), "stream": True, "logprobs": True, "top_logprobs": 20}
    with (
        Wire(server, head("GET /health")) as idle,
        Wire(server, post(HELLO, "Expect: 100-continue").removesuffix(HELLO)) as stalled,
        Wire(server, post(json.dumps(flood).encode())) as deaf,
    ):
        assert (idle.reply().status, stalled.head()[0], deaf.head()[0]) == (200, 100, 200)
        with contextlib.closing(server.send("POST", CHAT, ENDLESS.replace(b"30000", b"50"))) as connection:
            stream = connection.getresponse()
            server.process.send_signal(signal.SIGTERM)
            assert idle.has_ended()
            assert stream.read().count(b'"content":"a"') == 50
        assert server.process.wait(LIMIT_S) == 0


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize(("host", "shown"), [("localhost", "localhost"), ("::1", "[::1]"), ("[::1]", "[::1]")])
def test_the_host_may_be_localhost_or_ipv6(own_scripted, host, shown):
    if host != "localhost" and not has_ipv6():
        pytest.skip("this machine has no IPv6")
    server = own_scripted("--host", host)
    assert f"http://{shown}:{server.port}" in server.output()
    with Wire(server, post(HELLO), host.strip("[]")) as wire:
        assert answer(wire.reply()) == "Hello."


def test_a_port_in_use_is_named_with_its_remedy(server):
    command = [*server.process.args[: server.process.args.index(server.model) + 1], "--prefix-cache", "off"]
    result = subprocess.run([*command, "--port", str(server.port)], capture_output=True, text=True, timeout=LIMIT_S)
    assert result.returncode == 1 and re.search(rf"port {server.port} .* in use.*--port", result.stderr)


def test_a_host_that_is_no_address_is_named_with_its_remedy(server):
    command = [*server.process.args[: server.process.args.index(server.model) + 1], "--prefix-cache", "off"]
    result = subprocess.run([*command, "--host", "127.0.0.1:80"], capture_output=True, text=True, timeout=LIMIT_S)
    assert result.returncode == 1 and re.search(r"'127.0.0.1:80'.*--host", result.stderr)
