"""Stands for a pool in front of PostgreSQL, which ends TLS and sends each answer in one piece."""

import asyncio
import ssl
import threading

from harness import run

RECORD_BYTES = 16384
TLS_REQUEST_BYTES = 8


class Pooler:
    def __init__(self, host, directory):
        key, certificate = directory / "pooler.key", directory / "pooler.pem"
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=pooler"]
        run("openssl", "req", "-x509", "-nodes", *kind, "-keyout", key, "-out", certificate)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)
        self._host = host
        self.full_records = 0
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)])
        self._thread.start()
        started.wait()

    def close(self):
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    async def _serve(self, started):
        self._loop, self._closed = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._relay, self._host, 0)
        self.port = server.sockets[0].getsockname()[1]
        started.set()
        await self._closed.wait()
        server.close()

    async def _relay(self, requests, client):
        await requests.readexactly(TLS_REQUEST_BYTES)
        client.write(b"S")
        await client.start_tls(self._tls)
        answers, server = await asyncio.open_connection(self._host, 5432)
        answering = asyncio.create_task(self._pass_answers(answers, client))
        try:
            while request := await requests.read(RECORD_BYTES):
                server.write(request)
        finally:
            answering.cancel()
            server.close()
            client.close()

    async def _pass_answers(self, answers, client):
        """The last record of a long answer is a full one."""
        held = b""
        while True:
            head = await answers.readexactly(5)
            held += head + await answers.readexactly(int.from_bytes(head[1:]) - 4)
            # After these, the server waits for its client.
            if head[:1] in b"RZ":
                self.full_records += len(held) >= RECORD_BYTES
                client.write(held[:-RECORD_BYTES])
                client.write(held[-RECORD_BYTES:])
                held = b""
