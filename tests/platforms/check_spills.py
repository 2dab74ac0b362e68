"""Fail if a hot loop of any backend stores an accumulator to the stack.

A hot loop is an innermost loop, in a backend's namespace, that multiplies and accumulates or that
pools. Only its paths without a call count, since a call clobbers the vector registers. The object
code is never run, so the host needs neither VNNI nor an Arm CPU.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from accumulators import (
    MULTIPLY_ACCUMULATE,
    POOLING_ACCUMULATE,
    SUM,
    TOTAL,
    find_accumulator_stores,
)
from control_flow import Loop, build_blocks, find_innermost_loops, find_loops
from disassembly import COMPILERS, Function, Instruction, compile_source, disassemble
from stack_stores import CALL, find_vector_stack_stores

KERNEL_SOURCE = Path(__file__).with_name("hot_kernels.cpp")
X86_BACKENDS = ("portable", "avx2", "avx_vnni", "avx512_vnni")
ARM_BACKENDS = ("portable", "neon", "neon_dot", "neon_i8mm")
BACKEND_NAMESPACE = re.compile(rf"::({'|'.join(X86_BACKENDS + ARM_BACKENDS)})::")


@dataclass(frozen=True)
class Family:
    """Kernels that must have a hot loop in each of `backends`. The others inherit or lack them."""

    name: str
    function_pattern: str
    backends: str
    accumulate: re.Pattern[str] = MULTIPLY_ACCUMULATE
    checked_kinds: tuple[str, ...] = (SUM, TOTAL)


# A function belongs to the first family whose pattern it matches.
FAMILIES = (
    Family(
        "Winograd",
        r"dot_product_loop<[^>]*pair_unit>",
        "portable avx2 avx_vnni avx512_vnni neon",
    ),
    Family(
        "dense GEMM",
        r"dot_product_loop<",
        "portable avx_vnni avx512_vnni neon neon_dot neon_i8mm",
    ),
    Family("int16 GEMM", r"short_sum_loop::", "avx2"),
    Family("widening GEMM", r"widening_loop::", "avx2"),
    Family("one-row GEMM", r"multiply_digits", "avx2"),
    Family("GEMV", r"sum_part<", "avx2 avx512_vnni"),
    # A blocked tile has an int32 total and a float result for each of its sums, which together
    # exceed the register file. It keeps those two in memory, and updates them between runs.
    Family(
        "blocked GEMM",
        r"block_tile<|multiply_long_blocks<",
        "portable avx2 avx_vnni avx512_vnni neon neon_dot",
        checked_kinds=(SUM,),
    ),
    Family("direct convolution", r"multiply_to_codes<", "avx2 avx_vnni avx512_vnni"),
    Family("depthwise", r"convolve_strip<", "portable avx2 avx_vnni avx512_vnni neon"),
    Family("max pooling", r"window_maximum<", "portable avx2 avx512_vnni neon", POOLING_ACCUMULATE),
    Family(
        "average pooling", r"window_average<", "portable avx2 avx512_vnni neon", POOLING_ACCUMULATE
    ),
    # These read each operand once, and multiply only to sum it or to bound it, so they are not hot.
    Family(
        "packing",
        r"::(?:pack_|plan_|quantize_|tile_prover::|channel_means::)",
        "",
        checked_kinds=(),
    ),
    Family("other", r"", ""),
)


@dataclass
class HotLoop:
    function_name: str
    backend: str
    family: Family
    loop: Loop
    spills: list[Instruction]


def find_hot_loops(function: Function) -> Iterator[HotLoop]:
    # A backend may instantiate its parent's template with a dot-product policy of its own.
    namespaces = BACKEND_NAMESPACE.findall(function.name.partition(">(")[0])
    family = next(f for f in FAMILIES if re.search(f.function_pattern, function.name))
    mnemonics = {instruction.mnemonic for instruction in function.instructions}
    if not namespaces or not any(map(family.accumulate.fullmatch, mnemonics)):
        return
    backend = max(namespaces, key=(X86_BACKENDS + ARM_BACKENDS[1:]).index)
    blocks = build_blocks(function)
    stack_stores = find_vector_stack_stores(blocks)
    blocks_without_calls = [
        block
        for block in blocks
        if not any(CALL.fullmatch(instruction.mnemonic) for instruction in block.instructions)
    ]
    for loop in find_innermost_loops(find_loops(blocks_without_calls), family.accumulate):
        stores = find_accumulator_stores(loop, family.accumulate, family.checked_kinds)
        spills = [store for store in stores if store.address in stack_stores]
        yield HotLoop(function.name, backend, family, loop, spills)


def check_object_file(object_file: Path, is_arm: bool) -> tuple[int, list[str]]:
    """Return the number of hot loops, and a message for each failure."""
    hot_loops = [
        hot_loop
        for function in disassemble(object_file, is_arm)
        for hot_loop in find_hot_loops(function)
    ]
    failures = [
        f"{shorten_name(hot_loop.function_name)}: the loop at {hot_loop.loop.blocks[0].address:#x}"
        f" has {len(hot_loop.spills)} accumulator stores in {len(hot_loop.loop.instructions)}"
        f" instructions, such as `{hot_loop.spills[0]}`"
        for hot_loop in hot_loops
        if hot_loop.spills
    ]
    found = {(hot_loop.family, hot_loop.backend) for hot_loop in hot_loops}
    failures += [
        f"{backend}: expected a {family.name} loop in a function matching"
        f" '{family.function_pattern}', but found none"
        for family in FAMILIES
        for backend in (ARM_BACKENDS if is_arm else X86_BACKENDS)
        if backend in family.backends.split() and (family, backend) not in found
    ]
    return len(hot_loops), failures


def shorten_name(function_name: str) -> str:
    return re.sub(r"qarith::(?:\w+::)*?(?:build_\w+|detail(?!::build_))::", "", function_name)


def check_build(build: str) -> tuple[int, list[str]]:
    """Check a build named as on the command line."""
    configuration, _, object_path = build.partition("=")
    compiler_name, _, optimization = configuration.partition("/")
    compiler = COMPILERS[compiler_name]
    if object_path:
        return check_object_file(Path(object_path), compiler.is_arm)
    with tempfile.TemporaryDirectory() as directory:
        object_file = Path(directory) / "hot_kernels.o"
        compile_source(compiler, [f"-{optimization}"], KERNEL_SOURCE, object_file)
        return check_object_file(object_file, compiler.is_arm)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "builds",
        nargs="+",
        metavar="BUILD",
        help="COMPILER/LEVEL, such as gcc16/O3, compiles hot_kernels.cpp; COMPILER=FILE reads an"
        f" existing object file or static library. The compilers are {', '.join(COMPILERS)}.",
    )
    builds = parser.parse_args().builds
    for build in builds:
        match = re.fullmatch(r"([\w-]+)(?:/O\w|=(.+))", build)
        if match and match[2] and not Path(match[2]).is_file():
            parser.error(f"FILE is '{match[2]}', which does not exist")
        if not match or match[1] not in COMPILERS:
            parser.error(f"BUILD is '{build}', but must be COMPILER/LEVEL or COMPILER=FILE")
    failure_count = 0
    with ProcessPoolExecutor(min(len(builds), os.cpu_count() or 1)) as executor:
        for build, (loop_count, failures) in zip(
            builds, executor.map(check_build, builds), strict=True
        ):
            print(f"{build}: {loop_count} hot loops, {len(failures)} failures", flush=True)
            for failure in failures:
                print(f"  {failure}")
            failure_count += len(failures)
    return int(failure_count != 0)


if __name__ == "__main__":
    sys.exit(main())
