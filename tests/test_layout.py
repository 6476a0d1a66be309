"""The shape of the repository: which way imports go, and where the manual's links lead."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "agent").rglob("*.py")
}
PAGES = [
    *ROOT.glob("*.md"),
    *(page for top in ("agent", "docs", "models") for page in (ROOT / top).rglob("*.md")),
]


def imported_by(module):
    """Also within functions."""
    package = module.split(".")[: None if MODULES[module].name == "__init__.py" else -1]
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join(filter(None, [*above, node.module]))
            yield from (name if (name := f"{base}.{a.name}") in MODULES else base for a in node.names)


IMPORTS = {module: set(imported_by(module)) for module in MODULES}


def test_no_modules_import_each_other_in_a_loop():
    assert "agent.leg" in IMPORTS["agent.engine"]
    TopologicalSorter(IMPORTS).prepare()  # Its error names the loop.


def test_each_part_imports_only_those_above_it_in_the_architecture():
    """This also rules out loops between parts."""
    rows = re.findall(r"^\| (`agent/.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    rank = {part: number for number, row in enumerate(rows) for part in re.findall(r"`agent/(\w+)", row)}
    parts = {module: module.split(".")[1] for module in MODULES if module != "agent"}
    assert set(rank) == set(parts.values())
    backwards = [
        f"{module} imports {other}"
        for module in parts
        for other in IMPORTS[module] & parts.keys()
        if rank[parts[other]] > rank[parts[module]]
    ]
    assert backwards == []


def test_the_package_needs_nothing_that_a_gateway_lacks():
    barred = {"scripts", "tests", "torch", "onnx", "huggingface_hub", "safetensors"}
    assert [(m, name) for m, names in IMPORTS.items() for name in names if name.split(".")[0] in barred] == []


def test_no_two_classes_have_one_name():
    classes = (node for path in MODULES.values() for node in ast.parse(path.read_bytes()).body)
    names = Counter(node.name.lstrip("_") for node in classes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
            yield page, (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page, target, anchor in links()
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {target for page, target, _ in links() if page == ROOT / "README.md"}
    assert {page.resolve() for page in (ROOT / "docs").rglob("*.md")} <= linked
