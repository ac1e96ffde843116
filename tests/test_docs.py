"""The manual agrees with the tree and with the product."""

import re
from pathlib import Path
from typing import get_args

import click
import pytest
from click.testing import CliRunner

from rerunwatch.daemon import records
from rerunwatch.daemon.cli.group import rerunwatch
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.monitoring.metrics import Metrics

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *sorted(TOP.glob("docs/**/*.md"))]
FOLDERS = "core", "daemon", "docker", "examples", "monitoring", "schemas", "systemd", "tests"
PATH = re.compile(rf"(?<![\w/.-])(?:\.\./)?((?:{'|'.join(FOLDERS)}|docs)/[\w/-]*(?:\.\w+)?)")


def page(name):
    return (TOP / "docs" / name).read_text()


def lacking(name, words):
    """Those of the words that a page does not give as code."""
    code = " ".join(re.findall(r"`([^`\n]+)`", page(name)))
    return sorted(set(words) - set(re.findall(r"[\w-]+", code)))


def anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(TOP).as_posix())
def test_what_a_page_mentions_exists(path):
    text = path.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    files = PATH.findall(text.replace("docker/.env", ""))  # which the user makes
    modules = re.findall(r"\b(?:rerunwatch\.(?=core|daemon)|(?=tests\.\w))([\w.]*\w)", text)
    assert [file for file in files if not (TOP / file).exists()] == []
    for module in (TOP / name.replace(".", "/") for name in modules):
        holders = module, module.parent  # the last part may be a name inside the module
        assert module.is_dir() or any(each.with_suffix(".py").exists() for each in holders), module


def test_the_pages_that_other_files_mention_exist():
    files = [path for folder in FOLDERS for path in (TOP / folder).rglob("*.*")]
    kinds = ".py", ".json", ".toml", ".service", ".yml", ".yaml"
    texts = (path.read_text() for path in files if path.suffix in kinds)
    named = {name for text in texts for name in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named
    assert [name for name in named if not (TOP / name).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [path for path in PAGES[1:] if f"({path.relative_to(TOP)})" not in readme] == []


def test_the_architecture_names_every_package():
    inits = [*TOP.glob("core/*/**/__init__.py"), *TOP.glob("daemon/*/**/__init__.py")]
    names = [f"`{init.parent.relative_to(TOP)}/`" for init in inits]
    assert names
    assert [name for name in names if name not in page("architecture.md")] == []


def test_every_command_and_option_is_listed():
    words = set(rerunwatch.commands)
    for command in rerunwatch.commands.values():
        options = [each for each in command.params if isinstance(each, click.Option)]
        words.update(word for each in options for word in (*each.opts, *each.secondary_opts))
    assert lacking("reference/commands.md", words) == []


@pytest.mark.parametrize("width", [50, 80])
def test_help_gives_every_summary_whole(width):
    shown = " ".join(
        CliRunner().invoke(rerunwatch, ["--help"], terminal_width=width).output.split()
    )
    for name, command in rerunwatch.commands.items():
        assert f"{name} {command.help.splitlines()[0]}" in shown


def test_every_setting_is_listed():
    assert lacking("reference/settings.md", Settings.__struct_fields__) == []


def test_every_field_and_cause_is_listed():
    published = records.AiringRecord, records.RerunRecord, records.BlindSpell, records.FeedState
    published += records.BreakRecord, records.SpotRecord
    fields = [field for record in published for field in record.__struct_encode_fields__]
    assert lacking("reference/mqtt.md", fields) == []
    assert lacking("reference/faults.md", get_args(records.Cause)) == []


def test_every_metric_is_listed():
    names = [
        family.name.removeprefix("rerunwatch_") + "_total" * (family.type == "counter")
        for family in Metrics().registry.collect()
        if not family.name.startswith("rerunwatch_process_")
    ]
    assert lacking("reference/metrics.md", names) == []
