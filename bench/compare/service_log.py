"""Generates the log of a web service, for the runs with compression."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

LINES = 200_000
SERVICES = ["checkout", "catalog", "accounts", "search", "shipping"]
PATHS = ["/api/v2/orders", "/api/v2/products", "/api/v2/cart/items", "/api/v2/users", "/health"]
AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15",
    "okhttp/4.12.0",
]
FAILURES = ["upstream timed out", "connection reset by peer", "the row was locked"]


def write_service_log(path: Path) -> None:
    noise = random.Random(1)
    time = datetime(2026, 3, 1, tzinfo=UTC)
    with path.open("w") as file:
        for _ in range(LINES):
            time += timedelta(milliseconds=noise.expovariate(1 / 3))
            failed = noise.random() < 0.03
            file.write(
                f"{time.isoformat(timespec='milliseconds')} {'ERROR' if failed else 'INFO'} "
                f"service={noise.choice(SERVICES)} host=web-{noise.randrange(8):02} "
                f"request={noise.getrandbits(40):010x} "
                f"client=10.2.{noise.randrange(4)}.{noise.randrange(250)} "
                f"method={noise.choices(['GET', 'POST', 'PUT'], [8, 2, 1])[0]} "
                f"path={noise.choice(PATHS)}/{int(noise.paretovariate(0.5)) % 100_000} "
                f"status={500 if failed else 200} duration_ms={noise.lognormvariate(2, 1):.1f} "
                f'agent="{noise.choice(AGENTS)}" '
                f'message="{noise.choice(FAILURES) if failed else "request completed"}"\n'
            )
