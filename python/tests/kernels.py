"""Triton reads a kernel's source, and its names from its module."""

import triton
import triton.language as tl


@triton.jit
def greet(pointers, peer, value):
    tl.store(tl.load(pointers + peer).to(tl.pointer_type(tl.int32)), value)
