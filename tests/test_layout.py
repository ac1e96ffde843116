"""What keeps the source easy to find one's way in. `make lint` checks the imports."""

import ast
from collections import Counter, defaultdict
from pathlib import Path

TOP = Path(__file__).parents[1]
MODULES = [
    path.relative_to(TOP)
    for package in ("core", "daemon")
    for path in (TOP / package).rglob("*.py")
    if path.name != "__init__.py"
]


def test_no_public_class_name_means_two_things():
    places = defaultdict(list)
    for path in MODULES:
        for node in ast.parse((TOP / path).read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(str(path))
    assert places["Settings"] == ["daemon/config/settings.py"]
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_packages_are_small():
    sizes = Counter(str(path.parent) for path in MODULES)
    assert 0 < sizes["daemon"] <= 4
    assert {package: size for package, size in sizes.items() if size > 20} == {}
