"""What ./dev, CMake and pip do on machines that are unlike this one."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

GERMAN_APT_CACHE = """
if [ "$LC_ALL" = C ]; then word=Candidate; else word=Installationskandidat; fi
echo "  $word: 1.81.0-5"
"""


def dev(tmp_path, command, programs, **environment):
    """Runs ./dev with shell scripts in the place of some programs."""
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    return subprocess.run(
        [ROOT / "dev", command], env=environment, capture_output=True, text=True, check=False
    )


def test_packages_are_chosen_alike_in_any_language(tmp_path):
    programs = {
        "apt-cache": GERMAN_APT_CACHE,
        "apt-get": "",
        "cmake": "",
        "dpkg-query": "exit 1",
        "sudo": 'exec "$@"',
    }
    result = dev(tmp_path, "build", programs, LANG="de_DE.UTF-8")
    assert result.returncode == 0
    assert "libboost1.81-dev" in result.stderr.split()


def test_libraries_of_unpacked_servers_are_installed_as_those_name_them(tmp_path):
    programs = {
        "apt-cache": "echo '  Candidate: 1'",
        "apt-get": '[ "$1" = update ]',
        "dpkg-deb": "echo 'libc6 (>= 2.34), libneeded3, libjs-page, server-common (>= 1)'",
        "dpkg-query": 'case "$3" in *needed3|*-page|server-common) ;; *) echo installed;; esac',
        "cmake": "exit 1",
        "sudo": 'exec "$@"',
    }
    assert "Installing: libneeded3\n" in dev(tmp_path, "test", programs).stderr


@pytest.mark.parametrize(("environment", "status"), [({}, 0), ({"CI": "true"}, 1)])
def test_cluster_test_that_cannot_run_fails_only_in_ci(tmp_path, environment, status):
    result = dev(tmp_path, "cluster-test", {"unshare": "exit 1"}, **environment)
    assert (result.returncode, "needs root" in result.stderr) == (status, True)


@pytest.mark.parametrize(
    ("variable", "header", "text", "least"),
    [
        ("SQLite3_INCLUDE_DIR", "sqlite3.h", '#define SQLITE_VERSION "3.31.1"', "3.35"),
        (
            "OPENSSL_INCLUDE_DIR",
            "openssl/opensslv.h",
            "# define OPENSSL_VERSION_NUMBER  0x1010117fL",
            "3.0",
        ),
    ],
)
def test_cmake_refuses_a_library_that_is_too_old(tmp_path, variable, header, text, least):
    (tmp_path / header).parent.mkdir(exist_ok=True)
    (tmp_path / header).write_text(text + "\n")
    command = ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path / "build", f"-D{variable}={tmp_path}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert f'at least "{least}"' in " ".join(result.stderr.split())


def test_pip_asks_for_no_older_nanobind_than_the_tests_build_with():
    [least] = re.findall(r"nanobind>=([\d.]+)", (ROOT / "pyproject.toml").read_text())
    assert f"nanobind=={least}." in (ROOT / "requirements-dev.txt").read_text()
