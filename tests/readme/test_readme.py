"""Runs the README's commands. CI itself runs those of ./dev."""

import os
import re
import shutil
import subprocess
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"
BUILD = Path(os.environ["RUNNEL_BUILD"])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_commands_and_the_first_cpp_program(tmp_path):
    shutil.copy(README, tmp_path)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "app.cpp").write_text(blocks(README.with_name("docs") / "api.md", "cpp")[0])
    commands = [line for block in blocks(README, "sh") for line in block.splitlines()]
    script = [
        "trap 'kill $(jobs -p); wait' EXIT",
        "cmake --install build --prefix prefix >&2",
        'c++ -std=c++20 app.cpp -o app $(pkg-config --cflags --libs "$(find prefix -name *.pc)")',
        *(line for line in commands if not line.startswith("./dev")),
        "./app",
    ]
    output = subprocess.check_output(["bash", "-ec", "\n".join(script)], cwd=tmp_path, text=True)
    assert output == f"listening on 127.0.0.1:7450\n{README.read_text()}hello\n"


def test_links_lead_somewhere():
    for page in [*README.parent.glob("*.md"), *README.with_name("docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in titles], page
