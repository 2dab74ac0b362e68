"""Find the instructions of a function that store a vector register to its stack frame."""

import re
from functools import cache

from control_flow import Block, solve_data_flow
from disassembly import Instruction

STACK_POINTERS = {"rsp", "sp"}
GENERAL_REGISTER = re.compile(
    r"\b(?:[re]([abcd]x|[sd]i|[sb]p)|(r\d+)[dwb]?|[xw](\d+)|(sp))\b",
)
VECTOR_REGISTER = re.compile(r"\b(?:[xyz]mm|[vqds])(\d+)\b")
ARM_STORE = re.compile(r"st(?:u?r[bh]?|n?p|[1-4])")
ARM_LOAD = re.compile(r"ld(?:u?r\w*|n?p|[1-4]r?)")
# Instructions whose result is an address if a register operand is one.
ADDRESS_COPY = re.compile(r"mov|lea|csel")
ADDRESS_ARITHMETIC = re.compile(r"add|sub|and|or|orr|inc|dec|cmov\w+")
NO_DESTINATION = re.compile(r"cmp|cmn|ccmp|test|tst|bt|push|j\w+|br|[ct]bn?z|prefetch\w+|prfm|nop")
CALL = re.compile(r"call|blr?")
CALLEE_SAVED = re.compile(r"rsp|rbp|rbx|r1[2-5]|sp|x(?:19|2\d)|\[.*")


@cache
def get_general_registers(operand: str) -> tuple[str, ...]:
    """Return the 64-bit names of the general-purpose registers in `operand`."""
    return tuple(
        f"r{legacy}" if legacy else f"x{arm_number}" if arm_number else numbered or stack_pointer
        for legacy, numbered, arm_number, stack_pointer in GENERAL_REGISTER.findall(operand)
    )


@cache
def get_vector_registers(operand: str) -> tuple[str, ...]:
    """Return the numbers of the vector registers in `operand`, whatever their width."""
    return tuple(VECTOR_REGISTER.findall(operand))


def get_address(operand: str) -> str | None:
    """Return the bracketed part of a memory operand. A lane index, as in v0.s[1], is not one."""
    match = re.search(r"\[[a-z].*?\]|\[\d\*.*?\]", operand)
    return match[0] if match else None


def split_store(instruction: Instruction) -> tuple[str, list[str]] | None:
    """Return the address and the source operands of a store, or None for other instructions."""
    operands = instruction.operands
    if ARM_STORE.fullmatch(instruction.mnemonic):
        for index, operand in enumerate(operands):
            if address := get_address(operand):
                return address, operands[:index]
    if operands and not NO_DESTINATION.fullmatch(instruction.mnemonic):
        address = get_address(operands[0])
        return (address, operands[1:]) if address else None
    return None


def track_stack_addresses(instruction: Instruction, holders: set[str]) -> None:
    """Update `holders`: the registers and memory operands that may hold an address in the frame.

    rbp and x29 are among them only where they derive from the stack pointer, since compilers also
    use them as general-purpose registers.
    """
    mnemonic, operands = instruction.mnemonic, instruction.operands

    def holds_address(operand: str) -> bool:
        address = get_address(operand)
        if address and mnemonic != "lea":
            return address in holders
        return not holders.isdisjoint(get_general_registers(operand))

    def assign(destination: str, is_address: bool) -> None:
        if is_address:
            holders.add(destination)
        elif destination not in STACK_POINTERS:
            holders.discard(destination)

    if CALL.fullmatch(mnemonic):
        holders -= {holder for holder in holders if not CALLEE_SAVED.fullmatch(holder)}
    elif store := split_store(instruction):
        if mnemonic in ("mov", "str", "stur"):
            assign(store[0], holds_address(store[1][0]))
    elif operands and not NO_DESTINATION.fullmatch(mnemonic):
        sources = operands[1:]
        if ADDRESS_ARITHMETIC.fullmatch(mnemonic):
            is_address = any(map(holds_address, operands if len(operands) <= 2 else sources))
        elif ADDRESS_COPY.fullmatch(mnemonic) or mnemonic in ("ldr", "ldur"):
            is_address = any(map(holds_address, sources))
        else:
            is_address = False
        for operand in operands[: 2 if mnemonic == "ldp" else 1]:
            for register in get_general_registers(operand):
                assign(register, is_address)


def find_vector_stack_stores(blocks: list[Block]) -> set[int]:
    """Return the addresses of the instructions in a function's `blocks` that are such stores."""
    entry_facts = solve_data_flow(blocks, STACK_POINTERS, track_stack_addresses)
    stores = set()
    for block in blocks:
        holders = entry_facts[block] | STACK_POINTERS
        for instruction in block.instructions:
            if store := split_store(instruction):
                address, sources = store
                is_in_frame = not holders.isdisjoint(get_general_registers(address))
                if is_in_frame and any(map(get_vector_registers, sources)):
                    stores.add(instruction.address)
            track_stack_addresses(instruction, holders)
    return stores
