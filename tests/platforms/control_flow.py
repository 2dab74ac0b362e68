"""The control-flow graph of a disassembled function, its loops, and forward data-flow analysis."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from disassembly import Function, Instruction

BRANCH = re.compile(r"j\w+|b|br|b\.\w+|[ct]bn?z")
NO_FALLTHROUGH = re.compile(r"jmp|b|br|ret|ud2|brk")


@dataclass(eq=False)
class Block:
    instructions: list[Instruction]
    successors: list["Block"] = field(default_factory=list, repr=False)

    @property
    def address(self) -> int:
        return self.instructions[0].address


@dataclass
class Loop:
    blocks: list[Block]  # in address order, including those of nested loops
    children: list["Loop"]

    @property
    def instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]


def get_branch_target(instruction: Instruction) -> int | None:
    """Return the target of a direct branch. A branch with a relocation leaves the function."""
    if BRANCH.fullmatch(instruction.mnemonic) and not instruction.has_relocation:
        target = instruction.operands[-1]
        return int(target, 16) if target.startswith("0x") else None
    return None


def build_blocks(function: Function) -> list[Block]:
    """Return the basic blocks in address order. The first is the function's entry."""
    targets = {get_branch_target(instruction) for instruction in function.instructions}
    blocks: list[Block] = []
    starts_block = True
    for instruction in function.instructions:
        if starts_block or instruction.address in targets:
            blocks.append(Block([]))
        blocks[-1].instructions.append(instruction)
        starts_block = any(p.fullmatch(instruction.mnemonic) for p in (BRANCH, NO_FALLTHROUGH))

    blocks_by_address = {block.address: block for block in blocks}
    indirect_branches = []
    for index, block in enumerate(blocks):
        last = block.instructions[-1]
        if not NO_FALLTHROUGH.fullmatch(last.mnemonic):
            block.successors += blocks[index + 1 : index + 2]
        target = get_branch_target(last)
        if target is None and BRANCH.fullmatch(last.mnemonic) and not last.has_relocation:
            indirect_branches.append(block)
        elif target is not None and target in blocks_by_address:
            block.successors.append(blocks_by_address[target])

    # Jump tables are not read: an indirect branch may reach any block that has no predecessor.
    with_predecessor = {successor for block in blocks for successor in block.successors}
    for block in indirect_branches:
        block.successors += [other for other in blocks[1:] if other not in with_predecessor]
    return blocks


def list_postorder(
    root: Block, edges: dict[Block, list[Block]], visited: set[Block]
) -> list[Block]:
    """Return the blocks that `root` reaches and that are not in `visited`, and add them to it."""
    if root in visited:
        return []
    visited.add(root)
    postorder = []
    stack = [(root, iter(edges[root]))]
    while stack:
        block = next((other for other in stack[-1][1] if other not in visited), None)
        if block is None:
            postorder.append(stack.pop()[0])
        else:
            visited.add(block)
            stack.append((block, iter(edges[block])))
    return postorder


def find_cycles(edges: dict[Block, list[Block]]) -> Iterator[list[Block]]:
    """Yield the strongly connected components that contain a cycle, by Kosaraju's algorithm."""
    reversed_edges: dict[Block, list[Block]] = {block: [] for block in edges}
    for block, successors in edges.items():
        for successor in successors:
            reversed_edges[successor].append(block)
    visited: set[Block] = set()
    postorder = [block for root in edges for block in list_postorder(root, edges, visited)]
    visited.clear()
    for root in reversed(postorder):
        component = list_postorder(root, reversed_edges, visited)
        if len(component) > 1 or (component and root in edges[root]):
            yield component


def find_loops(blocks: list[Block], header: Block | None = None) -> list[Loop]:
    """Return the loop nest of `blocks`, ignoring the edges to `header`.

    A loop is a strongly connected component, and its children are those that remain without the
    edges to its header. Unlike a search for natural loops, this also finds irreducible ones.
    """
    members = set(blocks) - {header}
    edges = {block: [other for other in block.successors if other in members] for block in blocks}
    loops = []
    for component in find_cycles(edges):
        # Kosaraju's root is the block at which the depth-first search entered the component.
        loop_header = component[-1]
        body = sorted(component, key=lambda block: block.address)
        ordered = [loop_header, *(block for block in body if block is not loop_header)]
        loops.append(Loop(body, find_loops(ordered, loop_header)))
    return sorted(loops, key=lambda loop: loop.blocks[0].address)


def find_innermost_loops(loops: list[Loop], mnemonics: re.Pattern[str]) -> Iterator[Loop]:
    """Yield each loop that has one of `mnemonics` while none of its nested loops does."""
    for loop in loops:
        if nested := list(find_innermost_loops(loop.children, mnemonics)):
            yield from nested
        elif any(mnemonics.fullmatch(instruction.mnemonic) for instruction in loop.instructions):
            yield loop


def solve_data_flow(
    blocks: list[Block], initial: set[str], transfer: Callable[[Instruction, set[str]], None]
) -> dict[Block, set[str]]:
    """Return the facts that may hold on entry to each of `blocks`, on paths that stay among them.

    `initial` holds at the first block, and `transfer` updates the facts for one instruction.
    """
    facts: dict[Block, set[str]] = {block: set() for block in blocks}
    facts[blocks[0]] |= initial
    pending = dict.fromkeys(blocks)
    while pending:
        block = next(iter(pending))
        del pending[block]
        state = set(facts[block])
        for instruction in block.instructions:
            transfer(instruction, state)
        for successor in block.successors:
            if successor in facts and not state <= facts[successor]:
                facts[successor] |= state
                pending[successor] = None
    return facts
