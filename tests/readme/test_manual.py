"""Runs the manual's examples, each page's on a broker of its own."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from test_readme import BUILD, README, blocks

HERE = Path(__file__).parent
PAGES = sorted(README.with_name("docs").glob("*.md"))
# tests/package, tests/http and tests/kafka have these, and tests/cold has all of its page.
RUN_ELSEWHERE = {"cmake", "nginx", "syslog-ng", "properties"}

# What a reader would put in the place of the manual's words.
OWN_WORDS = {
    "0-4213\n": "\"$(cut -d' ' -f1 taken)\"\n",
    "--wait 20s ": "--wait 20s | tee taken",
    '"wait_ms": 20000}\'': '"wait_ms": 20000}\' | tee taken',
    '"0-4213"}\'': "'\"$(grep -o '\"[0-9]*-[0-9]*\"' taken)\"'}'",
    "DNS:hub.example": "DNS:localhost",
    "hub.example:": "localhost:",
    "0.0.0.0": "127.0.0.1",
    "other-hub:7450": "127.0.0.1:7451",
    '"hub:7450"': '"localhost:7450"',
    "-o prometheus ": "",
    "/etc/prometheus/": "",
    "/var/lib/runnel/data": "runnel-data",
    "/var/lib/": "",
    "/var/log/": "",
    "/mnt/shared/": "",
    "/mnt/elsewhere/": "",
    "RUNNEL_TOKEN_FILE=token": "RUNNEL_TOKEN_FILE=runnel-data/token",
    "runnel consume logs --follow": "unset RUNNEL_TOKEN_FILE; runnel produce logs app.log\n"
    "runnel consume logs --follow",
}

# By page: what its examples take for granted, and a part of what they print.
SHELL = {
    "deployment": ("", "a line"),
    "http": ("", '"value":"two"'),
    "kafka": ("", "hello"),
    "monitoring": ("broker-server --http 127.0.0.1:5000", "/console"),
    "pubsub": ("broker-server; runnel produce sensors/hall/heat app.log", "a line"),
    "python": ("", ""),
    "queues": ("broker-server", "resize 7.png"),
    "recovery": ("broker-server; runnel produce logs app.log", "1 records salvaged"),
    "security": ("broker-server --http 127.0.0.1:5000; runnel produce orders/eu app.log", "a line"),
    "shipping": (
        "broker-server; runnel produce orders app.log\n"
        "command broker-server --data other --listen 127.0.0.1:7451 &",
        "",
    ),
    "storage": ("broker-server", "zstd"),
}


def pages_with(language):
    return [page for page in PAGES if blocks(page, language) and page.stem != "cold"]


def in_own_words(text):
    for theirs, own in OWN_WORDS.items():
        text = text.replace(theirs, own)
    return text


def output_of(command, directory):
    """Ends what it leaves running."""
    with (directory / "output").open("w+") as output:
        process = subprocess.Popen(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=output, process_group=0
        )
        try:
            assert process.wait(120) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        return output.read()


@contextmanager
def broker_in(directory):
    with subprocess.Popen(["broker-server"], cwd=directory, stdout=subprocess.PIPE) as broker:
        try:
            assert broker.stdout.readline().startswith(b"listening")
            yield
        finally:
            broker.terminate()


def test_no_kind_of_example_is_overlooked():
    kinds = {kind for page in PAGES for kind in re.findall(r"^```(.+)", page.read_text(), re.M)}
    assert kinds == {"sh", "python", "cpp", "yaml", *RUN_ELSEWHERE}


@pytest.mark.parametrize("page", pages_with("sh"), ids=lambda page: page.stem)
def test_commands(page, tmp_path):
    before, printed = SHELL[page.stem]
    for name in ("README.md", "docs", "examples"):
        (tmp_path / name).symlink_to(README.with_name(name))
    (tmp_path / "build").symlink_to(BUILD)
    lines = in_own_words("".join(blocks(page, "sh"))).splitlines()
    # tests/package installs. The helper starts a broker in the background by itself.
    script = [
        re.sub(r"^(broker-server.*) &$", r"\1", line)
        for line in lines
        if not line.startswith(("./dev", "sudo", "pip"))
    ]
    text = "\n".join([(HERE / "helpers.sh").read_text(), before, *script])
    assert printed in output_of(["bash", "-c", text], tmp_path)


def test_prometheus_takes_its_configuration(tmp_path):
    [text] = [block for page in PAGES for block in blocks(page, "yaml")]
    (tmp_path / "prometheus.yaml").write_text(in_own_words(text))
    (tmp_path / "runnel-token").touch()
    promtool = README.with_name("build") / "promtool/usr/bin/promtool"
    assert "SUCCESS" in output_of([promtool, "check", "config", "prometheus.yaml"], tmp_path)


@pytest.mark.parametrize(
    "example",
    [block for page in pages_with("python") for block in blocks(page, "python")],
    ids=lambda text: text.splitlines()[0][:40],
)
def test_python(example, tmp_path):
    program = (HERE / "surroundings.py").read_text() + in_own_words(example) + "print('done')"
    (tmp_path / "example.py").write_text(program)
    with broker_in(tmp_path):
        assert "done" in output_of([sys.executable, "example.py"], tmp_path)


def as_function(example):
    # One example has the code of two processes.
    publisher = "// The publisher's process\n"
    if publisher in example:
        example = example.replace(publisher, "std::jthread publisher{[&] {\n")
        example = example.replace("// The subscriber's process\n", "}};\n")
    return "[] {\n" + re.sub(r"^#include.*", "", example, flags=re.M) + "},\n"


def test_cpp(tmp_path):
    examples = [block for page in pages_with("cpp") for block in blocks(page, "cpp")]
    examples = [example for example in examples if "int main" not in example]
    (tmp_path / "examples.inc").write_text("".join(map(as_function, examples)))
    build = (
        f"cmake --install {BUILD} --prefix prefix && c++ -std=c++20 -I. -o app -x c++ "
        f'{HERE}/surroundings.cpp.in $(pkg-config --cflags --libs "$(find prefix -name *.pc)")'
    )
    output_of(["bash", "-c", build], tmp_path)
    for number, example in enumerate(examples):
        directory = tmp_path / str(number)
        directory.mkdir()
        with broker_in(directory):
            assert "done" in output_of([tmp_path / "app", str(number)], directory), example
