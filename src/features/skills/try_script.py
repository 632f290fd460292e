"""Checks, without running it, that a skill's script compiles and that its imports are there."""

import ast
import importlib.util
import sys
from pathlib import Path


def imports(tree: ast.Module) -> set[str]:
    """Only those at the top level: one inside `try` or a function may be optional."""
    names: set[str] = set()
    for node in tree.body:
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def faults(script: Path) -> list[str]:
    try:
        tree = ast.parse(script.read_bytes(), str(script))
        compile(tree, str(script), "exec")
    except SyntaxError as error:
        return [f"{script}:{error.lineno}: {error.msg}"]
    own = {path.stem for path in Path(*script.parts[:3]).rglob("*")}
    missing = [name for name in sorted(imports(tree) - own) if not importlib.util.find_spec(name)]
    return [f"{script}: the sandbox has no module {name}" for name in missing]


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
