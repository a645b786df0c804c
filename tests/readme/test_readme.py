"""Runs the README's commands and code. CI itself runs those of ./dev, and a package test pip's."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"
BUILD = Path(os.environ["RUNNEL_BUILD"])


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README.read_text(), re.MULTILINE | re.DOTALL)


def test_commands_and_cpp(tmp_path):
    shutil.copy(README, tmp_path)
    (tmp_path / "build").symlink_to(BUILD)
    [program] = blocks("cpp")
    (tmp_path / "app.cpp").write_text(program)
    commands = [line for block in blocks("sh") for line in block.splitlines()]
    script = [
        "trap 'kill $(jobs -p); wait' EXIT",
        "cmake --install build --prefix prefix >&2",
        'c++ -std=c++20 app.cpp -o app $(pkg-config --cflags --libs "$(find prefix -name *.pc)")',
        *(line for line in commands if not line.startswith(("./dev", "pip "))),
        "./app",
    ]
    output = subprocess.check_output(["bash", "-ec", "\n".join(script)], cwd=tmp_path, text=True)
    assert output == f"listening on 127.0.0.1:7450\n{README.read_text()}hello\n"


def test_python():
    [program] = blocks("python")
    assert subprocess.check_output([sys.executable, "-c", program]) == b"b'hello'\n"


def test_links_lead_somewhere():
    for page in [*README.parent.glob("*.md"), *README.with_name("docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in titles], page
