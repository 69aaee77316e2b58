"""The benchmarks need GPUs and peers that the tests lack. What they take from gibbsflow is still checked."""

import ast
from pathlib import Path
from pkgutil import resolve_name

import pytest

BENCHMARKS = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("path", BENCHMARKS, ids=lambda path: path.stem)
def test_what_a_benchmark_imports_exists(path):
    imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
    for node in imports:
        if node.module.startswith("gibbsflow") and not node.module.startswith("gibbsflow_kernels.gpu"):
            assert all(resolve_name(f"{node.module}.{each.name}") is not None for each in node.names)
