"""Test check_spills.py's analysis on short assembly listings."""

import unittest

from check_spills import find_hot_loops
from disassembly import Function, parse_instructions

X86_DOT = "vpdpbusd zmm0, zmm1, zmm2"
ARM_DOT = "udot v0.4s, v1.16b, v2.4b[0]"


def count_spills(*lines: str) -> list[int]:
    """Return the spill count of each hot loop. The address of a line is its index."""
    listing = "\n".join(f"{address:x}: {line}" for address, line in enumerate(lines))
    function = Function("qarith::detail::avx2::kernel()", parse_instructions(listing))
    return [len(hot_loop.spills) for hot_loop in find_hot_loops(function)]


class SpillAnalysisTest(unittest.TestCase):
    def test_store_in_loop_is_a_spill(self) -> None:
        self.assertEqual(count_spills(X86_DOT, "vmovdqa32 [rsp + 0x40], zmm0", "jne 0x0"), [1])
        self.assertEqual(count_spills(ARM_DOT, "stp q3, q0, [sp, #0x20]", "b.ne 0x0"), [1])

    def test_store_after_loop_is_not_a_spill(self) -> None:
        self.assertEqual(count_spills(X86_DOT, "jne 0x0", "vmovdqa32 [rsp], zmm0"), [0])

    def test_copy_is_tracked_across_the_back_edge(self) -> None:
        lines = ("vmovdqa32 [rsp], zmm5", X86_DOT, "vmovdqa32 zmm5, zmm0", "jne 0x0")
        self.assertEqual(count_spills(*lines), [1])

    def test_store_of_an_operand_is_not_a_spill(self) -> None:
        self.assertEqual(count_spills(X86_DOT, "vmovdqa32 [rsp], zmm1", "jne 0x0"), [0])

    def test_rbp_addresses_the_stack_only_if_derived_from_rsp(self) -> None:
        loop = (X86_DOT, "vmovdqa32 [rbp - 0x40], zmm0", "jne 0x1")
        self.assertEqual(count_spills("mov rbp, rsp", *loop), [1])
        self.assertEqual(count_spills("mov rbp, rdi", *loop), [0])

    def test_derived_address_is_tracked_through_a_stack_slot(self) -> None:
        setup = ("lea rax, [rsp + 0x80]", "mov [rsp], rax", "mov r8, [rsp]")
        self.assertEqual(count_spills(*setup, X86_DOT, "vmovdqa32 [r8], zmm0", "jne 0x3"), [1])
        self.assertEqual(count_spills("add x9, sp, #0x8", ARM_DOT, "str q0, [x9]", "b 0x1"), [1])

    def test_block_after_the_return_belongs_to_the_loop(self) -> None:
        lines = (X86_DOT, "je 0x4", "jne 0x0", "ret", "vmovdqa32 [rsp], zmm0", "jmp 0x2")
        self.assertEqual(count_spills(*lines), [1])

    def test_store_in_an_outer_loop_is_not_a_spill(self) -> None:
        lines = ("inc rax", X86_DOT, "jne 0x1", "vmovdqa32 [rsp], zmm0", "jne 0x0")
        self.assertEqual(count_spills(*lines), [0])


if __name__ == "__main__":
    unittest.main()
