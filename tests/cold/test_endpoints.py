"""libcurl itself gives loopback addresses to localhost and to all names under it."""

import ssl
import subprocess
from contextlib import closing

import pytest
from harness import eventually, run
from harness.seaweed import BUCKET
from proxy import Proxy, s3_error
from stores import lines


@pytest.mark.parametrize(
    "style, taken", [("auto", "path"), ("auto", "virtual"), ("virtual", "virtual")]
)
def test_either_style_of_address_works(new_store, proxy, monkeypatch, style, taken):
    refused = []

    def rule(request):
        if request.headers["Host"].startswith(f"{BUCKET}.") == (taken == "virtual"):
            return request.forward()
        refused.append(request)
        return s3_error(403, "SecondLevelDomainForbidden")

    proxy.rule = rule
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://localhost:{proxy.server_port}")
    if style != "auto":
        monkeypatch.setenv("AWS_S3_ADDRESSING_STYLE", style)
    store = new_store()
    store.start()
    assert store.write_cold(lines(10)) == store.cli("consume", "t")
    assert len(store.objects()) == 1 and "error" not in store.log()
    assert bool(refused) == ((style, taken) == ("auto", "virtual"))


def test_an_object_in_parts_has_the_type_of_any_other(store, proxy):
    types = []

    def note_type(request):
        types.append(request.headers["Content-Type"])
        return request.forward()

    proxy.on_first(begin=note_type)
    store.write_cold(lines(450, 20_000))
    assert types == ["application/octet-stream"]


def make_certificate(folder):
    folder.mkdir()
    pem, key = folder / "certificate.pem", folder / "key"
    name = ["-subj", f"/CN={folder.name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-noenc",
        *name,
        "-out",
        pem,
        "-keyout",
        key,
    )
    run("openssl", "rehash", folder)
    return pem, key


def test_a_bundle_of_certificates_takes_the_place_of_the_systems(
    new_store, s3, monkeypatch, tmp_path
):
    pem, key = make_certificate(tmp_path / "system")
    other, _ = make_certificate(tmp_path / "other")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    store = new_store()
    # The broker alone sees this folder as the system's.
    script = 'mount --bind "$0" /etc/ssl/certs && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(pem.parent)]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    command = store.command
    monkeypatch.setattr(store, "command", lambda *options: [*wrapper, *command(*options)])
    with closing(Proxy(s3.address, tls)) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(other))
        store.start()
        eventually(lambda: proxy.seen or "certificate" in store.health())
        assert not proxy.seen
        monkeypatch.setenv("AWS_CA_BUNDLE", str(pem))
        store.restart()
        store.write_cold(lines(10))
