"""Steps of a draw and of a mixture in LLVM's portable vector types, which Numba's own loops do not reach."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from gibbsflow_kernels.cpu.common import intrinsic

BLOCK = 16  # words of a head that are weighed at once
WEIGHT_UNITS = 2.0**32
_INT, _FLOAT = ir.IntType(32), ir.FloatType()


def _lanes(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _lanes(lanes))


def _spread(builder: Any, value: Any, width: int) -> Any:
    if isinstance(value.type, ir.IntType):
        value = builder.trunc(value, _INT)
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT(0))
    return _pick(builder, one, [0] * width)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _at(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _as_vector(builder: Any, address: Any, element: Any, width: int) -> Any:
    return builder.bitcast(address, ir.VectorType(element, width).as_pointer())


def _entry_for(builder: Any, entries: Any, wanted: Any) -> Any:
    chosen = builder.select(wanted, entries, ir.Constant(entries.type, None))
    return builder.zext(
        _call(builder, f"vector.reduce.or.v{entries.type.count}i32", _INT, chosen), ir.IntType(64)
    )


@intrinsic
def weigh_block(
    _: Any, heads: Any, first: Any, skip: Any, mask: Any, own: Any, cut: Any, shares: Any, sums: Any, at: Any
) -> Any:
    """Weigh the four quads from `heads.flat[first]`, without the first `skip` words and the topic `own`.

    An entry weighs its topic's share times its rise above the cut. `sums[at + 4 * c + q]` gets the running
    sum of quad q up to its entry c. Returns the entry of `own`, or 0.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, first, skip, mask_, own, cut, shared, out, at = arguments
        floats = ir.VectorType(_FLOAT, BLOCK)
        zero, one = ir.Constant(floats, None), ir.Constant(floats, [1.0] * BLOCK)
        order = [4 * q + c for c in range(4) for q in range(4)]
        loaded = builder.load(
            _as_vector(builder, _at(context, builder, heads, words, first), _INT, BLOCK), align=4
        )
        kept = builder.icmp_unsigned(">=", _lanes(order), _spread(builder, skip, BLOCK))
        entries = builder.select(kept, _pick(builder, loaded, order), ir.Constant(loaded.type, None))
        topics = builder.and_(entries, _spread(builder, mask_, BLOCK))
        is_own = builder.icmp_unsigned("==", topics, _spread(builder, own, BLOCK))

        rise = builder.fsub(builder.bitcast(entries, floats), _spread(builder, cut, BLOCK))
        rise = builder.select(builder.fcmp_ordered(">", rise, zero), rise, zero)
        rise = builder.select(is_own, zero, builder.select(builder.fcmp_ordered("<", rise, one), rise, one))
        total = ir.Constant(ir.VectorType(_FLOAT, 4), None)
        for c in range(4):
            share = ir.Constant(total.type, None)
            for q in range(4):  # Plain loads: gather instructions are slow on many processors.
                word = builder.load(
                    _at(context, builder, heads, words, builder.add(first, first.type(4 * q + c)))
                )
                topic = builder.and_(builder.zext(word, mask_.type), mask_)
                share = builder.insert_element(
                    share, builder.load(_at(context, builder, shares, shared, topic)), _INT(q)
                )
            total = _call(
                builder, "fma.v4f32", total.type, share, _pick(builder, rise, range(4 * c, 4 * c + 4)), total
            )
            place = _at(context, builder, sums, out, builder.add(at, at.type(4 * c)))
            builder.store(total, _as_vector(builder, place, _FLOAT, 4), align=4)
        return _entry_for(builder, entries, is_own)

    whole = types.int64
    return whole(heads, whole, whole, whole, whole, types.float32, shares, sums, whole), emit


@intrinsic
def search_bucket(_: Any, tails: Any, first: Any, mask: Any, topic: Any, above: Any) -> Any:
    """Of the four slots from `tails[first]`: the entry of `topic` or 0, and whether to search on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots, first, mask, topic, above = arguments
        entries = builder.load(
            _as_vector(builder, _at(context, builder, tails, slots, first), _INT, 4), align=4
        )
        topics = builder.and_(entries, _spread(builder, mask, 4))
        wanted = builder.icmp_unsigned("==", topics, _spread(builder, topic, 4))
        larger = builder.icmp_signed(">", entries, _spread(builder, above, 4))
        found, others = _entry_for(builder, entries, wanted), builder.and_(larger, builder.not_(wanted))
        full = _call(builder, "vector.reduce.and.v4i1", ir.IntType(1), others)
        return context.make_tuple(builder, signature.return_type, [found, full])

    whole = types.int64
    return types.Tuple([whole, types.boolean])(tails, whole, whole, whole, whole), emit


@intrinsic
def weigh_topics(
    _: Any, tails: Any, first: Any, at: Any, size: Any, shares: Any, own: Any, z: Any, weights: Any
) -> Any:
    """Weigh a block of topics, from `at`, by the tail of `size` slots that starts at `tails[first]`.

    `weights[k]` gets shares[k] * entry / (z + own * entry). Returns their sum in whole WEIGHT_UNITS.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots, first, at, size, shared, own, z, out = arguments
        floats, longs = ir.VectorType(_FLOAT, BLOCK), ir.VectorType(ir.IntType(64), BLOCK)
        is_topic = builder.icmp_signed(
            "<", _lanes(range(BLOCK)), _spread(builder, builder.sub(size, at), BLOCK)
        )
        tail = _as_vector(builder, _at(context, builder, tails, slots, builder.add(first, at)), _FLOAT, BLOCK)
        entries = _call(
            builder, "masked.load.v16f32.p0", floats, tail, _INT(4), is_topic, ir.Constant(floats, None)
        )
        share = builder.load(
            _as_vector(builder, _at(context, builder, shares, shared, at), _FLOAT, BLOCK), align=4
        )
        below = _call(
            builder, "fma.v16f32", floats, _spread(builder, own, BLOCK), entries, _spread(builder, z, BLOCK)
        )
        weight = builder.fdiv(builder.fmul(share, entries), below)
        builder.store(
            weight, _as_vector(builder, _at(context, builder, weights, out, at), _FLOAT, BLOCK), align=4
        )
        units = _call(
            builder, "ceil.v16f32", floats, builder.fmul(weight, ir.Constant(floats, [WEIGHT_UNITS] * BLOCK))
        )
        return _call(builder, "vector.reduce.add.v16i64", longs.element, builder.fptosi(units, longs))

    whole = types.int64
    return whole(tails, whole, whole, whole, shares, types.float32, types.float32, weights), emit


@intrinsic
def add_shares(_: Any, weights: Any, at: Any, scale: Any, units: Any) -> Any:
    """For a block of topics from `at`, add weights[k] * scale, rounded, to `units[k]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weighed, at, scale, sums = arguments
        weight = builder.load(
            _as_vector(builder, _at(context, builder, weights, weighed, at), _FLOAT, BLOCK), align=4
        )
        half = ir.Constant(weight.type, [0.5] * BLOCK)
        scaled = _call(builder, "fma.v16f32", weight.type, weight, _spread(builder, scale, BLOCK), half)
        shares = builder.fptosi(scaled, ir.VectorType(_INT, BLOCK))
        place = _as_vector(builder, _at(context, builder, units, sums, at), _INT, BLOCK)
        builder.store(builder.add(builder.load(place, align=4), shares), place, align=4)

    return types.void(weights, types.int64, types.float32, units), emit
