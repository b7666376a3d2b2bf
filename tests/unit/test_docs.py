import re
from pathlib import Path

import click
import pytest

from tests.support.command_lines import parse

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/data/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def command_lines(page):
    """In code blocks and code spans, which may name a command and leave out its arguments."""
    blocks = re.findall(r"(?ms)^```(?:sh|bash|console)\n(.*?)^```", page.read_text().replace("\\\n", ""))
    ours = r"(?:\S*/)?(?:slurm-tpu(?:-resume|-suspend|-resume-fail)?|destroy_\w+\.py) "
    yield from re.findall(rf"(?m)(?:^|^\$ |&& |exec )({ours}.*)", "\n".join(blocks))
    yield from (it for it in re.findall(rf"`({ours}[^`]*)`", prose(page)) if not it.split()[1].endswith(":"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_line_parses(page):
    wrong = []
    for line in command_lines(page):
        try:
            parse(line)
        except (click.MissingParameter, click.exceptions.NoArgsIsHelpError, click.exceptions.Exit):
            pass
        except click.UsageError as error:
            wrong.append(f"{line}: {error}")
    assert wrong == []
