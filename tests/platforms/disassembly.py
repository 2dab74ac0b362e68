"""Compile C++ for x86-64 or AArch64, and parse the disassembly of the object code."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

INCLUDE_DIRECTORY = Path(__file__).resolve().parents[2] / "include"
ARM_FEATURES = "--mattr=+dotprod,+i8mm"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    is_arm: bool


COMPILERS = {
    "gcc16": Compiler(("g++",), is_arm=False),
    "clang22": Compiler(("clang++-22",), is_arm=False),
    "gcc12-arm": Compiler(("aarch64-linux-gnu-g++",), is_arm=True),
    "clang22-arm": Compiler(("clang++-22", "--target=aarch64-linux-gnu"), is_arm=True),
}


@dataclass
class Instruction:
    """x86-64 uses Intel syntax, so the destination is the first operand on both architectures."""

    address: int
    mnemonic: str
    operands: list[str]
    has_relocation: bool = False

    def __str__(self) -> str:
        return f"{self.mnemonic} {', '.join(self.operands)}"


@dataclass
class Function:
    name: str  # demangled
    instructions: list[Instruction]


def run_command(command: list[str], standard_input: str = "") -> str:
    """Return the command's standard output. Its standard error is not captured."""
    return subprocess.run(
        command, input=standard_input, text=True, stdout=subprocess.PIPE, check=True
    ).stdout


def compile_source(compiler: Compiler, flags: list[str], source: Path, object_file: Path) -> None:
    options = ["-std=c++20", f"-I{INCLUDE_DIRECTORY}", *flags]
    run_command([*compiler.command, *options, "-c", str(source), "-o", str(object_file)])


def disassemble(object_file: Path, is_arm: bool) -> Iterator[Function]:
    """Yield the functions of an object file or a static library."""
    options = ["--disassemble", "--reloc", "--demangle", "--no-show-raw-insn"]
    options.append(ARM_FEATURES if is_arm else "--x86-asm-syntax=intel")
    listing = run_command(["llvm-objdump-22", *options, str(object_file)])
    for paragraph in listing.split("\n\n"):
        header, _, body = paragraph.partition("\n")
        if match := re.fullmatch(r"[0-9a-f]+ <(.*)>:", header):
            yield Function(match[1], parse_instructions(body))


def parse_instructions(listing: str) -> list[Instruction]:
    instructions: list[Instruction] = []
    for address, mnemonic, rest in re.findall(
        r"^\s*([0-9a-f]+):\s+(?:\{e?vex\}\s+)?(\S+)[ \t]*(.*)$", listing, re.M
    ):
        if mnemonic.startswith("R_"):
            instructions[-1].has_relocation = True
            continue
        without_comment = re.split(r"<|# |//", rest, maxsplit=1)[0]
        # Commas inside brackets or braces do not separate operands.
        operands = re.findall(r"(?:\[.*?\]|\{.*?\}|[^,])+", without_comment)
        instructions.append(
            Instruction(int(address, 16), mnemonic, [operand.strip() for operand in operands])
        )
    return instructions
