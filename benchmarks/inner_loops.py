"""Estimate the Arm back ends' inner loops with llvm-mca, for want of the hardware.

Needs g++-aarch64-linux-gnu, clang-22 and llvm-22. Each figure is the time that the loop's
multiplies would take alone, over the time of the whole loop.
"""

import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "platforms"))

from control_flow import BRANCH, build_blocks, find_innermost_loops, find_loops
from disassembly import (
    ARM_FEATURES,
    COMPILERS,
    Compiler,
    Function,
    Instruction,
    compile_source,
    disassemble,
    run_command,
)

SOURCE = """
#include <qarith/matmul.hpp>
const void* kernels(const qarith::context& c) { return &qarith::detail::select_gemm_kernels(c); }
"""
# The full tile of each back end, its multiplies, and the cores that would choose it.
LOOPS = [
    (
        "neon",
        r"long_multiply_unit>::run<2ul, 4ul>",
        r"umull2?|uadalp",
        ["cortex-a53", "cortex-a72"],
    ),
    ("neon_dot", r"dot_unit>::run<6ul, 4ul>", r"udot", ["cortex-a55", "neoverse-n1"]),
    ("neon_i8mm", r"matrix_unit>::run<24ul, 1ul>", r"ummla", ["neoverse-n2", "neoverse-v1"]),
]


def compile_kernels(compiler: Compiler) -> list[Function]:
    with tempfile.TemporaryDirectory() as directory:
        source, object_file = Path(directory) / "kernels.cpp", Path(directory) / "kernels.o"
        source.write_text(SOURCE)
        compile_source(compiler, ["-O2"], source, object_file)
        return list(disassemble(object_file, compiler.is_arm))


def find_inner_loop(function: Function, multiply: re.Pattern[str]) -> list[Instruction]:
    """Return the function's shortest loop that has a `multiply`, without its branches."""
    loops = find_innermost_loops(find_loops(build_blocks(function)), multiply)
    shortest = min((loop.instructions for loop in loops), key=len)
    return [instruction for instruction in shortest if not BRANCH.fullmatch(instruction.mnemonic)]


def estimate_cycles(instructions: list[Instruction], cpu: str) -> int:
    command = ["llvm-mca-22", "--mtriple=aarch64", f"--mcpu={cpu}", ARM_FEATURES]
    report = run_command([*command, "--iterations=200"], "\n".join(map(str, instructions)))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def main() -> None:
    for name, compiler in COMPILERS.items():
        if not compiler.is_arm:
            continue
        functions = compile_kernels(compiler)
        for back_end, function_pattern, multiply_pattern, cpus in LOOPS:
            function = next(f for f in functions if re.search(function_pattern, f.name))
            multiply = re.compile(multiply_pattern)
            loop = find_inner_loop(function, multiply)
            multiplies = [line for line in loop if multiply.fullmatch(line.mnemonic)]
            shares = (
                f"{cpu} {estimate_cycles(multiplies, cpu) / estimate_cycles(loop, cpu):.0%}"
                for cpu in cpus
            )
            print(f"{back_end:10} {name:11} {len(loop):3} instructions:", *shares)


if __name__ == "__main__":
    main()
