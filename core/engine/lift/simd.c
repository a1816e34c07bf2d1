/* What NEON instructions do, for both instruction sets. */
#include "core/engine/lift/simd.h"

#include "core/base/host_features.h"

static const void *register_field(unsigned number)
{
    const ARMVectorReg *registers = unicorn.env->vfp.zregs;
    return engine_is_64_bit() ? registers[number % 32].d : &registers[number / 2].d[number % 2];
}

Ref simd_read(unsigned number, unsigned bytes)
{
    /* AArch64 writes whole registers, so a whole read finds a copy in a host register. */
    return read_state(register_field(number), engine_is_64_bit() ? 16 : bytes);
}

Ref simd_read_scalar(unsigned number, unsigned size)
{
    return read_state(register_field(number), size);
}

void simd_write(unsigned number, unsigned bytes, Ref value)
{
    const uint8_t *field = register_field(number);
    write_state(field, bytes, value);
    if (engine_is_64_bit() && bytes == 8)
        write_state(field + 8, 8, ir_constant(0));
}

static Ref read_narrow(const Simd *simd, unsigned number)
{
    Ref value = simd_read(number, 8);
    return engine_is_64_bit() && simd->q ? vector_high_half(value) : value;
}

static void write_narrow(const Simd *simd, Ref value)
{
    if (engine_is_64_bit() && simd->q)
        simd_write(simd->d, 16, vector_join_halves(simd_read(simd->d, 8), value));
    else
        simd_write(simd->d, 8, value);
}

static Ref read_element(const Simd *simd)
{
    Ref source = simd_read(simd->m, 8);
    return lanes_pick_every(simd->lanes, &source, 16, simd->count, 0);
}

static Ref read_second(const Simd *simd)
{
    return simd->by_element ? read_element(simd) : simd_read(simd->m, simd_bytes(simd));
}

static bool finish(const Simd *simd, Lanes lanes, unsigned bytes, Ref value)
{
    if (simd->row->accumulate)
        value = simd->row->accumulate(lanes, simd_read(simd->d, bytes), value);
    simd_write(simd->d, bytes, value);
    return true;
}

bool simd_same(const Simd *simd)
{
    Ref first = simd_read(simd->n, simd_bytes(simd));
    return finish(simd, simd->lanes, simd_bytes(simd),
                  simd->row->operation(simd->lanes, first, read_second(simd)));
}

bool simd_pairwise(const Simd *simd)
{
    unsigned bytes = simd_bytes(simd);
    Ref sources[2] = {simd_read(simd->n, bytes)};
    sources[1] = simd->m == simd->n ? sources[0] : simd_read(simd->m, bytes);
    Ref even = lanes_pick_every(simd->lanes, sources, bytes, 0, 2);
    Ref odd = lanes_pick_every(simd->lanes, sources, bytes, 1, 2);
    return finish(simd, simd->lanes, bytes, simd->row->operation(simd->lanes, even, odd));
}

/* `detail` is 1 if the result has wider lanes. */
bool simd_unary(const Simd *simd)
{
    return finish(simd, simd->row->detail ? wider(simd->lanes) : simd->lanes, simd_bytes(simd),
                  simd->row->operation(simd->lanes, read_second(simd), 0));
}

bool simd_compare_with_zero(const Simd *simd)
{
    return finish(simd, simd->lanes, simd_bytes(simd),
                  simd->row->operation(simd->lanes, read_second(simd), ir_constant(0)));
}

bool simd_zero_compared_with(const Simd *simd)
{
    return finish(simd, simd->lanes, simd_bytes(simd),
                  simd->row->operation(simd->lanes, ir_constant(0), read_second(simd)));
}

static Ref read_narrow_second(const Simd *simd)
{
    return simd->by_element ? read_element(simd) : read_narrow(simd, simd->m);
}

bool simd_long(const Simd *simd)
{
    Lanes lanes = simd->lanes;
    Ref first = read_narrow(simd, simd->n);
    Ref second = read_narrow_second(simd);
    LaneOperation *operation = simd->row->operation;
    /* A distance fits its own lanes, and the host has no 64-bit minimum. */
    Ref result =
        operation == lanes_distance
            ? lanes_widen((Lanes){lanes.size, false}, operation(lanes, first, second))
            : operation(wider(lanes), lanes_widen(lanes, first), lanes_widen(lanes, second));
    return finish(simd, wider(lanes), 16, result);
}

bool simd_wide(const Simd *simd)
{
    Ref second = lanes_widen(simd->lanes, read_narrow_second(simd));
    return finish(simd, wider(simd->lanes), 16,
                  simd->row->operation(wider(simd->lanes), simd_read(simd->n, 16), second));
}

bool simd_high_narrow(const Simd *simd)
{
    Lanes lanes = {simd->lanes.size + 1, false};
    Ref first = simd_read(simd->n, 16);
    Ref result = simd->row->operation(lanes, first, simd_read(simd->m, 16));
    write_narrow(
        simd, lanes_narrow(simd->lanes, simd->row->shift(lanes, result, lane_bits(simd->lanes))));
    return true;
}

/* Sets FPSR's sticky flag if any bit of `lanes` is. */
static void note_saturation(Ref lanes)
{
    const void *saturated = unicorn.env->vfp.qc;
    write_state(saturated, 16, vector_op(VECTOR_OR, read_state(saturated, 16), lanes, 0));
}

/* Its high half, rounded if `detail` says so. Only the least number, squared, is out of range. */
bool simd_doubled_product(const Simd *simd)
{
    const Lanes lanes = {1, false};
    if (simd->lanes.size != lanes.size)
        return false;
    const Ref first = simd_read_scalar(simd->n, simd_bytes(simd)); /* so no other lane saturates */
    const Ref second = read_second(simd);
    Ref high;
    if (simd->row->detail) {
        high = lanes_op(VECTOR_MULTIPLY_ROUNDING, lanes, first, second, 0);
    } else {
        const Ref upper = lanes_op(VECTOR_MULTIPLY_HIGH, lanes, first, second, 0);
        high = vector_op(VECTOR_OR, lanes_shift_left(lanes, upper, 1),
                         lanes_shift_right(lanes, lanes_multiply(lanes, first, second), 15), 0);
    }
    const Ref overflows = lanes_equal(lanes, high, lanes_constant(lanes, 0x8000));
    note_saturation(overflows);
    return finish(simd, lanes, simd_bytes(simd), vector_op(VECTOR_XOR, high, overflows, 0));
}

static Ref saturate(Lanes narrow, Saturation saturation, Ref value)
{
    Lanes lanes = {narrow.size + 1, narrow.is_signed || saturation == SATURATES_TO_UNSIGNED};
    bool to_signed = saturation == SATURATES && narrow.is_signed;
    uint64_t most = size_mask(1U << narrow.size) >> to_signed;
    Ref clamped = lanes_minimum(lanes, value, lanes_constant(lanes, most));
    if (lanes.is_signed)
        clamped = lanes_maximum(lanes, clamped, lanes_constant(lanes, to_signed ? ~most : 0));
    note_saturation(vector_op(VECTOR_XOR, clamped, value, 0));
    return clamped;
}

bool simd_narrow(const Simd *simd)
{
    Saturation saturation = simd->row->detail;
    if (saturation != WRAPS && simd->lanes.size == 2)
        return false;
    Lanes lanes = wider(simd->lanes);
    lanes.is_signed = saturation == SATURATES_TO_UNSIGNED || (saturation && lanes.is_signed);
    Ref value = simd_read(simd->m, 16);
    if (simd->row->shift)
        value = simd->row->shift(lanes, value, simd->count);
    if (saturation != WRAPS)
        value = saturate(simd->lanes, saturation, value);
    write_narrow(simd, lanes_narrow(simd->lanes, value));
    return true;
}

bool simd_shift(const Simd *simd)
{
    return finish(simd, simd->lanes, simd_bytes(simd),
                  simd->row->shift(simd->lanes, read_second(simd), simd->count));
}

bool simd_shift_long(const Simd *simd)
{
    Ref value = lanes_widen(simd->lanes, read_narrow(simd, simd->m));
    simd_write(simd->d, 16, lanes_shift_left(wider(simd->lanes), value, simd->count));
    return true;
}

static Ref fold_lanes(LaneOperation *operation, Lanes lanes, unsigned bytes, Ref value)
{
    for (bytes /= 2; bytes >= 1U << lanes.size; bytes /= 2)
        value = operation(lanes, value, vector_op(VECTOR_BYTES_FROM, value, 0, bytes));
    return lanes_pick(lanes, &value, 16, (const uint8_t[]){0}, 1);
}

bool simd_across(const Simd *simd)
{
    simd_write(simd->d, 8,
               fold_lanes(simd->row->operation, simd->lanes, simd_bytes(simd), read_second(simd)));
    return true;
}

bool simd_across_long(const Simd *simd)
{
    Ref pairs = lanes_add_neighbours(simd->lanes, read_second(simd), 0);
    simd_write(simd->d, 8, fold_lanes(lanes_add, wider(simd->lanes), simd_bytes(simd), pairs));
    return true;
}

/* `detail` is the bytes in each group that is reversed. */
bool simd_reverse(const Simd *simd)
{
    uint8_t picks[16];
    for (unsigned i = 0; i < COUNT_OF(picks); i++)
        picks[i] = (uint8_t)(i ^ ((simd->row->detail >> simd->lanes.size) - 1));
    Ref source = read_second(simd);
    unsigned bytes = simd_bytes(simd);
    return finish(simd, simd->lanes, bytes,
                  lanes_pick(simd->lanes, &source, bytes, picks, bytes >> simd->lanes.size));
}

bool simd_extract(const Simd *simd)
{
    Ref sources[2] = {simd_read(simd->n, simd_bytes(simd))};
    sources[1] = read_second(simd);
    simd_write(simd->d, simd_bytes(simd),
               simd->q ? vector_op(VECTOR_EXTRACT, sources[1], sources[0], simd->count)
                       : lanes_pick_every((Lanes){0, false}, sources, 8, simd->count, 1));
    return true;
}

Ref simd_permuted(const Simd *simd, Permutation permutation, const Ref sources[2], bool second)
{
    unsigned count = simd_bytes(simd) >> simd->lanes.size;
    if (simd->q && (permutation == ZIP || count == 2))
        return lanes_op(second ? VECTOR_ZIP_HIGH : VECTOR_ZIP_LOW, simd->lanes, sources[0],
                        sources[1], 0);
    uint8_t picks[16];
    for (unsigned i = 0; i < count; i++) {
        unsigned from_source = i % 2 * count;
        picks[i] = (uint8_t)(permutation == UNZIP       ? 2 * i + second
                             : permutation == TRANSPOSE ? from_source + (i & ~1U) + second
                                                        : from_source + i / 2 + second * count / 2);
    }
    return lanes_pick(simd->lanes, sources, simd_bytes(simd), picks, count);
}

/* `detail` is 1 if an index that is out of range keeps the destination's lane. */
bool simd_table(const Simd *simd)
{
    const Lanes bytes = {0, false};
    unsigned each = engine_is_64_bit() ? 16 : 8;
    Ref indexes = read_second(simd);
    Ref result = 0;
    for (unsigned i = 0; i < simd->count; i++) {
        /* The host clears a lane whose index has its top bit set, and ignores bits 4 to 6. */
        Ref within =
            i ? lanes_subtract(bytes, indexes, lanes_constant(bytes, (uint64_t)i * each)) : indexes;
        Ref control =
            vector_op(VECTOR_ADD_SATURATING, within, lanes_constant(bytes, 0x80 - each), 0);
        Ref table = simd_read(simd->n + i, each);
        Ref part = vector_op(VECTOR_LOOK_UP_BYTES,
                             each == 8 ? vector_join_halves(table, table) : table, control, 0);
        result = result ? vector_op(VECTOR_OR, result, part, 0) : part;
    }
    if (simd->row->detail) {
        Ref past =
            lanes_maximum(bytes, indexes, lanes_constant(bytes, (uint64_t)simd->count * each));
        Ref kept = vector_op(VECTOR_AND, lanes_equal(bytes, past, indexes),
                             simd_read(simd->d, simd_bytes(simd)), 0);
        result = vector_op(VECTOR_OR, result, kept, 0);
    }
    return finish(simd, bytes, simd_bytes(simd), result);
}

void simd_insert(const Simd *simd, unsigned lane, Ref source, unsigned source_lane)
{
    unsigned count = 16U >> simd->lanes.size;
    uint8_t picks[16];
    for (unsigned i = 0; i < count; i++)
        picks[i] = (uint8_t)(i == lane ? count + source_lane : i);
    const Ref sources[2] = {simd_read(simd->d, 16), source};
    simd_write(simd->d, 16, lanes_pick(simd->lanes, sources, 16, picks, count));
}

/* `detail` is as the instructions are numbered: encrypt, decrypt, mix, unmix. */
bool simd_aes(const Simd *simd)
{
    if (!HOST_HAS(AES))
        return false;
    unsigned step = simd->row->detail;
    Ref zero = ir_constant(0);
    Ref value = simd_read(simd->m, 16);
    if (step < 2) {
        Ref keyed = vector_op(VECTOR_XOR, simd_read(simd->d, 16), value, 0);
        value =
            vector_op(step ? VECTOR_AES_INVERSE_LAST_ROUND : VECTOR_AES_LAST_ROUND, keyed, zero, 0);
    } else if (step == 2) {
        value = vector_op(VECTOR_AES_ROUND,
                          vector_op(VECTOR_AES_INVERSE_LAST_ROUND, value, zero, 0), zero, 0);
    } else {
        value = vector_op(VECTOR_AES_INVERSE_MIX, value, 0, 0);
    }
    simd_write(simd->d, 16, value);
    return true;
}

bool simd_multiply_polynomial(const Simd *simd)
{
    if (!HOST_HAS(PCLMULQDQ))
        return false;
    Ref first = simd_read(simd->n, 8);
    simd_write(simd->d, 16,
               vector_op(VECTOR_MULTIPLY_POLYNOMIAL, first, simd_read(simd->m, 8),
                         engine_is_64_bit() && simd->q ? 0x11 : 0));
    return true;
}

/* With nothing above its lanes, since those would raise exceptions of their own. */
static Ref read_floats(const Simd *simd, unsigned number)
{
    return simd_read_scalar(number, simd_bytes(simd));
}

static Ref float_lanes(const Simd *simd, FloatKind kind, Ref a, Ref b, Ref c)
{
    return lift_float_lanes(kind, 1U << simd->lanes.size, simd_bytes(simd), (const Ref[]){a, b, c});
}

static Ref negated(const Simd *simd, Ref value)
{
    uint64_t sign = simd->lanes.size == 3 ? (uint64_t)1 << 63 : 0x8000000080000000;
    Ref result = vector_op(VECTOR_XOR, value, ir_vector_constant(sign, simd->q ? sign : 0), 0);
    node(result)->size = (uint8_t)simd_bytes(simd);
    return result;
}

/* `accumulate` stands for the floating-point operation of the same name. */
bool simd_float(const Simd *simd)
{
    const SimdRow *row = simd->row;
    if (!float_lanes_are_possible())
        return false;
    Ref first = read_floats(simd, simd->n);
    Ref second = read_floats(simd, simd->m);
    if (simd->by_element) {
        const Ref source = simd_read(simd->m, 8);
        uint8_t picks[4] = {0};
        memset(picks, (int)simd->count, sizeof picks);
        second = lanes_pick(simd->lanes, &source, 16, picks, simd_bytes(simd) >> simd->lanes.size);
    }
    bool subtracts = row->accumulate == lanes_subtract;
    Ref result;
    if (row->detail == FLOAT_MULTIPLY_ADD) {
        result = float_lanes(simd, FLOAT_MULTIPLY_ADD, subtracts ? negated(simd, first) : first,
                             second, read_floats(simd, simd->d));
    } else {
        result = float_lanes(simd, row->detail, first, second, 0);
        if (row->accumulate) {
            result = float_lanes(simd, subtracts ? FLOAT_SUBTRACT : FLOAT_ADD,
                                 read_floats(simd, simd->d), result, 0);
        }
    }
    simd_write(simd->d, simd_bytes(simd), result);
    return true;
}

bool simd_float_unary(const Simd *simd)
{
    if (!float_lanes_are_possible())
        return false;
    simd_write(simd->d, simd_bytes(simd),
               float_lanes(simd, simd->row->detail, read_floats(simd, simd->m), 0, 0));
    return true;
}

void simd_transfer_structures(const Simd *simd, bool loads, Ref address, unsigned count,
                              unsigned stride, unsigned alignment)
{
    unsigned bytes = simd_bytes(simd);
    unsigned lanes = bytes >> simd->lanes.size;
    Ref parts[4];
    for (unsigned i = 0; i < count; i++) {
        Ref place = ir_sum(engine_is_64_bit(), address, ir_constant((uint64_t)i * bytes));
        parts[i] = loads ? load_vector(place, bytes, i ? 1 : alignment)
                         : simd_read(simd->d + i * stride, bytes);
    }
    for (unsigned i = 0; i < count; i++) {
        if (loads) {
            simd_write(simd->d + i * stride, bytes,
                       lanes_pick_every(simd->lanes, parts, bytes, i, count));
            continue;
        }
        uint8_t picks[16];
        for (unsigned lane = 0; lane < lanes; lane++) {
            unsigned in_memory = i * lanes + lane;
            picks[lane] = (uint8_t)(in_memory % count * lanes + in_memory / count);
        }
        store_vector(ir_sum(engine_is_64_bit(), address, ir_constant((uint64_t)i * bytes)), bytes,
                     i ? 1 : alignment, lanes_pick(simd->lanes, parts, bytes, picks, lanes));
    }
}

bool simd_lift(const SimdRow *rows, size_t count, uint32_t encoding)
{
    for (const SimdRow *row = rows; row < rows + count; row++) {
        if ((encoding & row->mask) != row->bits)
            continue;
        Simd simd = {encoding, .row = row};
        row->decode(&simd);
        return row->form && row->form(&simd);
    }
    return false;
}
