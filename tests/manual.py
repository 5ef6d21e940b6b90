"""The code blocks of the docs."""

import re
import shlex

from tests.support import ROOT

CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def read_code_blocks(page):
    """Return the language and text of each code block. `page` is a path, or a file name in docs/."""
    return CODE_BLOCK.findall((ROOT / "docs" / page).read_text(encoding="utf-8"))


def split_command_lines(block):
    return block.replace("\\\n", " ").splitlines()


def run_commands(cli, page, *names, replacements=None):
    """Run the page's `sh` lines that call the commands `names`, with `replacements` for placeholders."""
    command_lines = [
        line for language, block in read_code_blocks(page) if language == "sh" for line in split_command_lines(block)
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in command_lines if line.startswith("forescore ")]
    assert {command[0] for command in commands} >= set(names)
    for command in (command for command in commands if command[0] in names):
        result = cli(*((replacements or {}).get(word, word) for word in command))
        assert result.code == 0, f"{command}\n{result.out}\n{result.err}"
