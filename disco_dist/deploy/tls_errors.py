"""A guard that keeps one broken TLS connection from breaking others. Importing it, as by `--preload`, installs it.

With OpenSSL 3.4 or later, Python leaves a system error in OpenSSL's queue, and raises it again at the next read that
would block, on any socket (CPython issue 148594). Dask's own clusters then fail as they start.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _clearing_errors(method: Callable[..., Any]) -> Any:
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Python has no call for it, but clears the queue as it refuses this
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise

    return call


class _Socket(ssl.SSLSocket):
    read = _clearing_errors(ssl.SSLSocket.read)
    send = _clearing_errors(ssl.SSLSocket.send)
    do_handshake = _clearing_errors(ssl.SSLSocket.do_handshake)


ssl.SSLContext.sslsocket_class = _Socket
