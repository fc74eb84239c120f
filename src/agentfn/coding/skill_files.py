"""Reading a SKILL.md by the Agent Skills specification, as its validator `skills-ref` does.

Unlike that program, this accepts a byte-order mark, and ends the YAML only at a line of `---`.
"""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from agentfn.coding.matcher import with_lf
from agentfn.coding.project import Project, ProjectFile
from agentfn.errors import ToolError
from agentfn.messages.jsontext import well_formed

_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_FIELDS = (*_LONGEST, "license", "metadata", "allowed-tools")
_FRONT_MATTER = re.compile(r"---(.*?\n)[ \t]*---[^\n]*(.*)", re.DOTALL)
_MOST_FRONT_MATTER = 20_000


class Skill(NamedTuple):
    name: str
    description: str
    body: str
    folder: Project


def skill_file_in(directory: Path) -> str | None:
    return next((name for name in ("SKILL.md", "skill.md") if os.path.exists(directory / name)), None)


def read_skill(directory: Path) -> Skill:
    """A ValueError says why the directory holds no valid skill."""
    if (file := skill_file_in(directory)) is None:
        raise ValueError("it has no SKILL.md")
    folder = Project(directory)
    if any(
        step.name == ".git" or os.path.isfile(step / "HEAD") for step in (folder.root, *folder.root.parents)
    ):
        raise ValueError("it is in a directory of git's own")
    try:
        text = with_lf(well_formed(ProjectFile(folder.file(file), file).text))
    except (ToolError, OSError) as error:
        raise ValueError(str(error).rstrip(".")) from None
    if (parts := _FRONT_MATTER.fullmatch(text)) is None:
        raise ValueError(f"{file} must start with YAML between two lines of ---")
    fields = _fields(parts[1])
    name = unicodedata.normalize("NFKC", fields["name"].strip())
    if name != name.lower() or not all(map(str.isalnum, name.split("-"))) or len(name) > _LONGEST["name"]:
        raise ValueError("its name must be up to 64 small letters and digits, with single hyphens between")
    if name != unicodedata.normalize("NFKC", directory.name):
        raise ValueError(f"its name, {name}, must be that of its directory")
    return Skill(name, fields["description"].strip(), parts[2].strip(), folder)


def _strict_yaml(text: str) -> Any:
    """The YAML that `skills-ref` takes: all values are text, and nothing is written in brackets or twice."""
    import yaml

    if len(text) > _MOST_FRONT_MATTER:
        raise ValueError(f"its YAML is longer than {_MOST_FRONT_MATTER:,} characters")

    def value_of(node: yaml.Node) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [*map(value_of, node.value)]
        fields = {str(value_of(name)): value_of(value) for name, value in node.value}
        if len(fields) < len(node.value):
            raise ValueError("its YAML has a field twice")
        return fields

    try:
        for event in yaml.parse(text):
            if any(getattr(event, name, None) for name in ("flow_style", "anchor", "tag")):
                raise ValueError("its YAML has a value that starts with [, {, &, * or !, and needs quotes")
        top = yaml.compose(text, yaml.BaseLoader)
        return top and value_of(top)
    except (yaml.YAMLError, RecursionError) as error:
        problem, mark = getattr(error, "problem", None), getattr(error, "problem_mark", None)
        place = f" in line {mark.line + 1}" if mark else ""
        raise ValueError(f"its YAML is faulty{place}: {problem or type(error).__name__}") from None


def _fields(front_matter: str) -> dict[str, Any]:
    fields = _strict_yaml(front_matter)
    if not isinstance(fields, dict):
        raise ValueError("its YAML must have the fields name and description")
    if unknown := sorted(fields.keys() - {*_FIELDS}):
        raise ValueError(f"the specification has no field {unknown[0]!r:.60}; put it under metadata")
    for name, longest in _LONGEST.items():
        value = fields.get(name, "")
        if not isinstance(value, str) or not (value.strip() or name == "compatibility"):
            raise ValueError(f"its {name} is missing, or is not text")
        if name != "name" and len(value) > longest:
            raise ValueError(f"its {name} is longer than {longest:,} characters")
    return fields
