"""Messages that come too early or too late."""

import json
import subprocess

import pytest

from tests.lsp.editor import PATIENCE, SERVER

HOVER = ("textDocument/hover", {"textDocument": {"uri": "untitled:1"}, "position": {"line": 0, "character": 0}})
INITIALIZE = ("initialize", {"capabilities": {}})
SHUTDOWN = ("shutdown", None)
NOT_INITIALIZED, INVALID_REQUEST = -32002, -32600


def converse(*requests):
    """Each request's error code, and the status with which the server ends after `exit`."""
    with subprocess.Popen(SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def send(**message):
            body = json.dumps({"jsonrpc": "2.0", **message}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            server.stdin.flush()

        codes = []
        for number, (method, params) in enumerate(requests):
            send(id=number, method=method, params=params)
            length = int(server.stdout.readline().split(b":")[1])
            while server.stdout.readline().strip():
                pass
            codes.append(json.loads(server.stdout.read(length)).get("error", {}).get("code"))
        send(method="exit")
        return codes, server.wait(PATIENCE)


def test_requests_outside_the_session_get_the_specified_errors():
    codes = [NOT_INITIALIZED, None, INVALID_REQUEST, None, None, INVALID_REQUEST]
    assert converse(HOVER, INITIALIZE, INITIALIZE, HOVER, SHUTDOWN, HOVER) == (codes, 0)


@pytest.mark.parametrize("requests", [(), (INITIALIZE,)])
def test_exit_without_shutdown_is_a_failure(requests):
    assert converse(*requests)[1] == 1
