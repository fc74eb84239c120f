"""Reports each use of another package's underscore names: `python scripts/private_names.py [SOURCE]`.

A package is a folder or a file of `agentfn`, one integration, or another top-level package. There is no
type inference, so `other._name` passes only if its own file defines the name, or no package but its own.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

DOCUMENTED = {"_replace", "_fields", "_asdict", "_exit", "_current_frames"}
"""Public names of the standard library."""
MARKS = {"_tool": "agentfn.tools"}
"""What a package sets on objects that are not its own."""


def package_of(module: str) -> str:
    parts = module.split(".")
    depth = 1 if parts[0] != "agentfn" else 3 if parts[1:2] == ["integrations"] else 2
    return ".".join(parts[:depth])


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__") and name not in DOCUMENTED


def is_self(node: ast.expr) -> bool:
    return ast.unparse(node) in ("self", "cls", "super()")


def defined_in(tree: ast.AST) -> set[str]:
    """The members that the classes in a tree declare, or set on `self`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_self(node.value):
            names.add(node.attr)
        body = node.body if isinstance(node, ast.ClassDef) else []
        for member in [*body, *(each for block in body if isinstance(block, ast.If) for each in block.body)]:
            match member:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                    names.add(name)
                case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
                    names.add(name)
    return set(filter(is_private, names))


def uses_in(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The names that are reached through some object other than `self`."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) if not is_self(node.value):
                yield node.lineno, name
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                args=[_, ast.Constant(value=str(name)), *_],
            ):
                yield node.lineno, name


class Source:
    def __init__(self, root: Path) -> None:
        self.trees = {path: ast.parse(path.read_text()) for path in sorted(root.rglob("*.py"))}
        self.packages = {
            path: package_of(".".join(path.relative_to(root).with_suffix("").parts)) for path in self.trees
        }
        self.owners: dict[str, set[str]] = defaultdict(set, {name: {owner} for name, owner in MARKS.items()})
        self.classes: dict[str, list[tuple[str, ast.ClassDef]]] = defaultdict(list)
        for path, tree in self.trees.items():
            for name in defined_in(tree):
                self.owners[name].add(self.packages[path])
            for node in ast.walk(tree):
                if isinstance(node, ast.ClassDef):
                    self.classes[node.name].append((self.packages[path], node))

    def inherited(self, kind: ast.ClassDef, package: str) -> set[str]:
        """The underscore names that a class has from its bases in other packages."""
        names = set()
        for base in kind.bases:
            for owner, node in self.classes.get(ast.unparse(base).partition("[")[0], ()):
                if node is not kind:
                    names |= self.inherited(node, package) | (defined_in(node) if owner != package else set())
        return names

    def faults(self, path: Path) -> Iterator[tuple[int, str]]:
        tree, package = self.trees[path], self.packages[path]
        own = defined_in(tree)
        for line, name in uses_in(tree):
            if is_private(name) and name not in own and self.owners[name] != {package}:
                yield line, name
        for node in ast.walk(tree):
            if (
                isinstance(node, ast.ImportFrom)
                and not node.level
                and package_of(node.module or "") != package
            ):
                yield from ((node.lineno, alias.name) for alias in node.names if is_private(alias.name))
            elif isinstance(node, ast.ClassDef):
                used = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
                yield from (
                    (node.lineno, name) for name in (used | defined_in(node)) & self.inherited(node, package)
                )


def main(root: Path) -> int:
    source = Source(root)
    faults = [(path, *fault) for path in source.trees for fault in sorted(set(source.faults(path)))]
    for path, line, name in faults:
        print(f"{path}:{line}: {name} may belong to another package")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "src"))
