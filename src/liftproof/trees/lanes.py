"""Sums kept in groups of four float64 lanes, so that one instruction adds a row to a bin.

Every row of statistics starts with the lanes COUNT, WEIGHT and TARGET (weight times the first
target). Further targets follow, then whatever a criterion needs, then zeros up to a whole group.
Numba does not vectorise such short sums unaided, hence the three intrinsics.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

import liftproof.compiled  # noqa: F401  (announces a first compilation)

F = TypeVar("F", bound=Callable[..., Any])

COUNT, WEIGHT, TARGET = 0, 1, 2
GROUP = 4

_VECTOR = ir.VectorType(ir.DoubleType(), GROUP)
_GROUP_TYPE = types.UniTuple(types.float64, GROUP)
_TIGHT = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def tight_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return cast(F, numba.njit(cache=True, **_TIGHT)(function))


def helper(function: F) -> F:
    """A `tight_kernel` that only other kernels call, which is quicker to compile."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_TIGHT)(function))


def lane_count(needed: int) -> int:
    return -(-needed // GROUP) * GROUP


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), GROUP)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _vector(builder: Any, group: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for lane, value in enumerate(cgutils.unpack_tuple(builder, group)):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _group(builder: Any, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(GROUP)]
    return cgutils.pack_array(builder, lanes)


def _load(typing: Any, array: Any, offset: Any) -> Any:
    """The four values of a C-ordered array from flat position `offset`, as a float64 tuple."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *args), align=4)
        return _group(builder, vector if vector.type == _VECTOR else builder.fpext(vector, _VECTOR))

    return _GROUP_TYPE(array, types.intp), generate


def _add_to(typing: Any, array: Any, offset: Any, group: Any) -> Any:
    """Add a tuple of four to a C-ordered array from flat position `offset`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args[:2])
        total = builder.fadd(builder.load(address, align=8), _vector(builder, args[2]))
        builder.store(total, address, align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _GROUP_TYPE), generate


def _plus(typing: Any, a: Any, b: Any) -> Any:
    """The sum of two tuples of four."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _group(builder, builder.fadd(*(_vector(builder, group) for group in args)))

    return _GROUP_TYPE(_GROUP_TYPE, _GROUP_TYPE), generate


load: Any = intrinsic(_load)
add_to: Any = intrinsic(_add_to)
plus: Any = intrinsic(_plus)
