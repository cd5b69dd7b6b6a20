"""A pack: one number for each of several columns, held in one register inside a kernel.

Numba vectorises neither running sums nor maxima of floats, hence the intrinsics.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

PACK = 8
_VECTOR = ir.VectorType(ir.DoubleType(), PACK)


class _PackType(types.Type):
    pass


_PACK = _PackType("pack")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _load(typing: Any, array: Any, offset: Any) -> Any:
    """The pack at flat position `offset` of a C-ordered float64 array."""
    return _PACK(array, types.intp), lambda *call: call[1].load(_address(*call), align=8)


def _store(typing: Any, array: Any, offset: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.intp, _PACK), generate


def _repeat(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pack = ir.Constant(_VECTOR, None)
        for place in range(PACK):
            pack = builder.insert_element(pack, args[0], ir.IntType(32)(place))
        return pack

    return _PACK(types.float64), generate


def _of_two(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(typing: Any, a: Any, b: Any) -> Any:
        return _PACK(a, b), lambda context, builder, _, args: operation(builder, *args)

    return intrinsic(typed)


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
repeat: Any = intrinsic(_repeat)
plus, minus, times = map(_of_two, (ir.IRBuilder.fadd, ir.IRBuilder.fsub, ir.IRBuilder.fmul))
larger = _of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
