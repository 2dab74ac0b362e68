"""Find the stores of a loop whose source is an accumulator."""

import re
from collections.abc import Iterator
from functools import partial

from control_flow import Loop, solve_data_flow
from disassembly import Instruction
from stack_stores import ARM_LOAD, get_address, get_vector_registers, split_store

MULTIPLY_ACCUMULATE = re.compile(
    r"vpdp\w+|v?pmadd(?:wd|ubsw)|[us]dot|[us]mmla|[us]mull2?|[us]mlal2?|[us]adalp|mla"
)
POOLING_ACCUMULATE = re.compile(r"v?pmaxub|v?paddw|umax|usra")
MULTIPLY = re.compile(r"v?pmadd(?:wd|ubsw)|v?pmulld|mul|mla|[us]mull2?")
MOVE_OR_ADD = re.compile(r"v?mov(?:dq[au]\d*|[au]ps)?|orr|v?p(?:add|sub)[wd]|addp?|sub")
# SSE's two-operand forms also read their destination.
READS_DESTINATION = re.compile(r"p(?:add|sub|madd|mul)\w+")

SUM = "sum"  # the result of an accumulating instruction, moved or added to any number of times
TOTAL = "total"  # the same for a sum that was multiplied again, to widen or to scale it


def track_accumulators(
    accumulate: re.Pattern[str], instruction: Instruction, facts: set[str]
) -> None:
    """Update `facts`, whose elements are SUM or TOTAL followed by a vector register's number."""
    mnemonic, operands = instruction.mnemonic, instruction.operands
    if not operands or split_store(instruction):
        return
    if ARM_LOAD.fullmatch(mnemonic):
        destinations = [operand for operand in operands if not get_address(operand)]
    else:
        destinations = operands[:1]
    sources = operands if READS_DESTINATION.fullmatch(mnemonic) else operands[1:]
    kinds = {
        kind
        for kind in (SUM, TOTAL)
        for source in sources
        for register in get_vector_registers(source)
        if kind + register in facts
    }
    if MULTIPLY.fullmatch(mnemonic) and kinds:
        kinds = {TOTAL}
    elif accumulate.fullmatch(mnemonic):
        kinds = {SUM}
    elif not MOVE_OR_ADD.fullmatch(mnemonic):
        kinds = set()
    for destination in destinations:
        for register in get_vector_registers(destination):
            facts -= {SUM + register, TOTAL + register}
            facts |= {kind + register for kind in kinds}


def find_accumulator_stores(
    loop: Loop, accumulate: re.Pattern[str], kinds: tuple[str, ...]
) -> Iterator[Instruction]:
    """Yield the stores of values of these `kinds` that `accumulate` instructions produced."""
    transfer = partial(track_accumulators, accumulate)
    for block, facts in solve_data_flow(loop.blocks, set(), transfer).items():
        for instruction in block.instructions:
            if store := split_store(instruction):
                registers = get_vector_registers(" ".join(store[1]))
                if any(kind + register in facts for kind in kinds for register in registers):
                    yield instruction
            transfer(instruction, facts)
