"""Sums kept in groups of four float64 lanes, so that one instruction adds a row to a bin.

Every row of statistics starts with the lanes COUNT, WEIGHT and TARGET (weight times the first
target). Further targets follow, then whatever a criterion needs, then zeros up to a whole group.
Numba does not vectorise such short sums unaided, hence the intrinsics.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

import liftproof.compiled  # noqa: F401  (announces a first compilation)
from liftproof.kernel_cache import cached

F = TypeVar("F", bound=Callable[..., Any])

COUNT, WEIGHT, TARGET = 0, 1, 2
GROUP = 4

_VECTOR = ir.VectorType(ir.DoubleType(), GROUP)
TIGHT: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_njit: Any = numba.njit

# In a kernel, `int` keeps a number unsigned or a literal, and callees are compiled for each type.
signed: Any = np.int64


class _GroupType(types.Type):
    """Four lanes in one register. A tuple would be taken apart on every turn of a loop."""


_GROUP_TYPE = _GroupType("lane_group")
register_model(_GroupType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def tight_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return cast(F, cached(_njit(**TIGHT)(function)))


def helper(function: F) -> F:
    """A `tight_kernel` that only other kernels call, which is quicker to compile."""
    return cast(F, _njit(no_cpython_wrapper=True, **TIGHT)(function))


def lane_count(needed: int) -> int:
    return -(-needed // GROUP) * GROUP


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), GROUP)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _load(typing: Any, array: Any, offset: Any) -> Any:
    """The group at flat position `offset` of a C-ordered float32 or float64 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *args), align=4)
        return vector if vector.type == _VECTOR else builder.fpext(vector, _VECTOR)

    return _GROUP_TYPE(array, types.intp), generate


def _add_to(typing: Any, array: Any, offset: Any, group: Any) -> Any:
    """Add a group at flat position `offset` of a C-ordered float64 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args[:2])
        builder.store(builder.fadd(builder.load(address, align=8), args[2]), address, align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _GROUP_TYPE), generate


def _plus(typing: Any, a: Any, b: Any) -> Any:
    return _GROUP_TYPE(a, b), lambda context, builder, signature, args: builder.fadd(*args)


def _zeros(typing: Any) -> Any:
    return _GROUP_TYPE(), lambda *_: ir.Constant(_VECTOR, [0.0] * GROUP)


def _lane_of(typing: Any, group: Any, lane: Any) -> Any:
    signature = types.float64(group, types.intp)
    return signature, lambda context, builder, _, args: builder.extract_element(*args)


def _count_below(typing: Any, array: Any, offset: Any, x: Any) -> Any:
    """How many of the 16 float64 values from flat position `offset` on are less than `x`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, lanes = ir.VectorType(ir.DoubleType(), 16), ir.VectorType(ir.IntType(32), 16)
        address = builder.bitcast(_address(context, builder, array, *args[:2]), vector.as_pointer())
        first = builder.insert_element(vector(None), args[2], ir.IntType(32)(0))
        copies = builder.shuffle_vector(first, first, lanes(None))
        less = builder.fcmp_ordered("<", builder.load(address, align=8), copies)
        return builder.ctpop(builder.zext(builder.bitcast(less, ir.IntType(16)), ir.IntType(64)))

    return types.int64(array, types.intp, types.float64), generate


count_below: Any = intrinsic(_count_below)
load: Any = intrinsic(_load)
add_to: Any = intrinsic(_add_to)
plus: Any = intrinsic(_plus)
zeros: Any = intrinsic(_zeros)
lane_of: Any = intrinsic(_lane_of)
