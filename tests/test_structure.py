"""The shape of the package, as docs/internals/architecture.md describes it."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import disco_dist

PACKAGE = Path(disco_dist.__file__).parent
SOURCES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file.read_text()
    for file in PACKAGE.rglob("*.py")
    if file.parent != PACKAGE or not file.stem.startswith("__")
}
# Each may import from its own line and from those below it.
LAYERS = [
    "cli",
    "deploy estimator warming",
    "tuning",
    "clustering comparison scorer verification",
    "api",
    "tree result report",
    "scoring neighbours",
    "building",
    "projection",
    "dendrogram",
    "search",
    "blocks reading",
    "space",
    "inputs",
    "storage",
    "execution",
    "options",
    "metrics",
    "kernels",
    "arrays errors lazy sparse_rows version workloads",
]


def imports_of(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def own_imports(source):
    names = [name.removeprefix("disco_dist.") for name in imports_of(source) if name.startswith("disco_dist.")]
    return {name if name in SOURCES else name.rpartition(".")[0] for name in names}


def test_imports_run_one_way():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
    graph = {module: own_imports(source) for module, source in SOURCES.items()}
    upward = [
        (module, used)
        for module, imports in graph.items()
        for used in imports
        if depth[used.partition(".")[0]] < depth[module.partition(".")[0]]
    ]
    assert upward == []
    assert set(TopologicalSorter(graph).static_order()) == set(SOURCES)  # raises on a cycle


def is_kernel_module(module):
    return "kernels" in module.split(".")


def test_kernels_know_neither_dask_nor_zarr():
    used = {name for module in filter(is_kernel_module, SOURCES) for name in imports_of(SOURCES[module])}
    assert not {name.partition(".")[0] for name in used} & {"dask", "distributed", "zarr", "fsspec"}


def test_the_key_of_the_kernel_cache_covers_all_compiled_code():
    compiling = [
        module for module, source in SOURCES.items() if re.search(r"^@(kernel|inlined|borrowing|summing)", source, re.M)
    ]
    assert [module for module in compiling if not is_kernel_module(module)] == []
    used = {name for module in compiling for name in own_imports(SOURCES[module])}
    assert {name for name in used if not is_kernel_module(name)} <= {"arrays"}


def users_of(*places):
    """`warmup` is left out, since it must reach every way that a run can go."""
    return {
        module
        for module, source in SOURCES.items()
        if not module.startswith((*places, "warming")) and any(name.startswith(places) for name in own_imports(source))
    }


def test_only_the_plan_knows_which_search_is_in_use():
    assert users_of("search.kd", "search.products", "search.all_pairs", "search.approximate", "search.gpu") == {
        "building.plan"
    }


def test_features_build_on_the_tree():
    assert users_of("building") == {"api", "tree", "neighbours", "cli.summary"}


def test_no_two_modules_or_public_classes_share_a_name():
    files = [file.stem for file in PACKAGE.rglob("*.py") if file.stem != "__init__"]
    classes = [name for source in SOURCES.values() for name in re.findall(r"^class ([A-Z]\w+)", source, re.MULTILINE)]
    assert [name for name, count in Counter(files + classes).items() if count > 1] == []
