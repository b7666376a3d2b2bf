"""Each message that docs/troubleshooting.md quotes is one that the source can still print."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/slurm_tpu"


def quoted_messages():
    """The code spans in the first column of each table of messages."""
    page = (ROOT / "docs/troubleshooting.md").read_text()
    tables = re.findall(r"(?m)^\| Message \|.*\n((?:\|.*\n)+)", page)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return [message for cell in cells for message in re.findall(r"`([^`]+)`", cell)]


def strings_in(file):
    """Comments and docstrings do not count."""
    if file.suffix == ".lua":
        return "\n".join(re.findall(r'"(.*?)"', file.read_text()))
    nodes = list(ast.walk(ast.parse(file.read_text())))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    constants = (
        node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings
    )
    return "\n".join(it for it in constants if isinstance(it, str))


def test_the_parts_of_each_quoted_message_are_in_one_file():
    files = [file for pattern in ("*.py", "*.lua") for file in SOURCE.rglob(pattern)]
    texts = [strings_in(file) for file in files if "emulator" not in file.relative_to(SOURCE).parts]

    def exists(message):
        return any(all(part.strip() in text for part in message.split("…")) for text in texts)

    assert quoted_messages()
    assert [message for message in quoted_messages() if not exists(message)] == []
