/* Edits a nesting, and writes it out to any depth with its lengths and counters right. */
#include "frontend/fuzz/nesting.h"

#include "frontend/fuzz/pieces.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    LONGEST_NUMBER = 24,
    LONGEST_READ =
        4, /* bytes of a number whose size varies; no input is longer than they can say */
    MOST_DIGITS = 7,
    MORE_FOLLOWS = 0x80,
};

static const struct {
    unsigned size; /* 0 if it varies */
    bool is_big_endian;
} formats[FORMAT_COUNT] = {
    [FORMAT_BYTE] = {1, false},      [FORMAT_LITTLE_16] = {2, false}, [FORMAT_BIG_16] = {2, true},
    [FORMAT_LITTLE_32] = {4, false}, [FORMAT_BIG_32] = {4, true},
};

static uint64_t read_fixed(const uint8_t *bytes, size_t size, bool is_big_endian)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[is_big_endian ? i : size - 1 - i];
    return value;
}

static size_t write_fixed(uint8_t *out, uint64_t value, size_t size, bool is_big_endian)
{
    for (size_t i = 0; i < size; i++)
        out[is_big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
    return size;
}

bool field_read(Bytes text, size_t at, NumberFormat format, Field *field)
{
    const uint8_t *bytes = text.data + at;
    const size_t left = text.size - at;
    size_t size = formats[format].size;
    uint64_t value = 0;
    if (!left || size > left)
        return false;
    if (size) {
        value = read_fixed(bytes, size, formats[format].is_big_endian);
    } else if (format == FORMAT_LEB128) {
        for (; size < min_u64(left, LONGEST_READ) && (!size || bytes[size - 1] & MORE_FOLLOWS);
             size++)
            value |= (uint64_t)(bytes[size] & ~MORE_FOLLOWS) << 7 * size;
    } else if (format == FORMAT_DER) {
        size = 1 + (bytes[0] & MORE_FOLLOWS ? bytes[0] - MORE_FOLLOWS : 0);
        if (size > min_u64(left, LONGEST_READ))
            return false;
        value = size > 1 ? read_fixed(bytes + 1, size - 1, true) : bytes[0];
    } else if (at == 0 || !isdigit(bytes[-1])) {
        for (; size < min_u64(left, MOST_DIGITS) && isdigit(bytes[size]); size++)
            value = value * 10 + (bytes[size] - '0');
    }
    *field = (Field){format, at, size, value, 0};
    return size > 0;
}

static size_t write_number(uint8_t out[LONGEST_NUMBER], NumberFormat format, uint64_t value)
{
    size_t size = formats[format].size;
    if (size)
        return write_fixed(out, value, size, formats[format].is_big_endian);
    if (format == FORMAT_DECIMAL)
        return (size_t)snprintf((char *)out, LONGEST_NUMBER, "%" PRIu64, value);
    if (format == FORMAT_DER && value >= MORE_FOLLOWS) {
        size = (64 - __builtin_clzll(value) + 7) / 8;
        out[0] = (uint8_t)(MORE_FOLLOWS + size);
        return 1 + write_fixed(out + 1, value, size, true);
    }
    for (; value >= MORE_FOLLOWS; value >>= 7)
        out[size++] = (uint8_t)value | MORE_FOLLOWS;
    out[size] = (uint8_t)value;
    return size + 1;
}

void nesting_cut(Nesting *nesting, Bytes text, const size_t cuts[PART_COUNT - 1])
{
    arrsetlen(nesting->text, 0);
    arrsetcap(nesting->text, 1);
    append(&nesting->text, text.data, text.size);
    nesting->starts[PART_START] = 0;
    for (Part part = PART_OPENING; part < PART_COUNT; part++)
        nesting->starts[part] =
            max_u64(min_u64(cuts[part - 1], text.size), nesting->starts[part - 1]);
    nesting->starts[PART_COUNT] = text.size;
    nesting->field_count = 0;
}

void nesting_assign(Nesting *to, const Nesting *from)
{
    uint8_t *text = to->text;
    arrsetcap(text, 1);
    ARRAY_ASSIGN(text, from->text);
    *to = *from;
    to->text = text;
}

void nesting_add_field(Nesting *nesting, const Field *field)
{
    const Field *last = nesting->field_count ? &nesting->fields[nesting->field_count - 1] : NULL;
    const size_t part_end =
        nesting->starts[field->at < nesting->starts[PART_OPENING] ? PART_OPENING : PART_LEAF];
    if (nesting->field_count < MAX_FIELDS && field->at + field->size <= part_end &&
        (!last || last->at + last->size <= field->at))
        nesting->fields[nesting->field_count++] = *field;
}

Bytes nesting_part(const Nesting *nesting, Part part)
{
    return (Bytes){nesting->text + nesting->starts[part],
                   nesting->starts[part + 1] - nesting->starts[part]};
}

static bool splits_field(const Nesting *nesting, size_t at)
{
    for (size_t i = 0; i < nesting->field_count; i++) {
        const Field *field = &nesting->fields[i];
        if (field->at < at && at < field->at + field->size)
            return true;
    }
    return false;
}

static void drop_fields(Nesting *nesting, size_t start, size_t end)
{
    size_t kept = 0;
    for (size_t i = 0; i < nesting->field_count; i++) {
        if (nesting->fields[i].at < start || nesting->fields[i].at >= end)
            nesting->fields[kept++] = nesting->fields[i];
    }
    nesting->field_count = kept;
}

void nesting_replace(Nesting *nesting, Part part, size_t offset, size_t size, Bytes bytes)
{
    const size_t start = nesting->starts[part] + offset, end = start + size;
    const size_t growth = bytes.size - size, after = arrlenu(nesting->text) - end;
    if (splits_field(nesting, start) || splits_field(nesting, end))
        return;
    drop_fields(nesting, start, end);
    for (Field *field = nesting->fields; field < nesting->fields + nesting->field_count; field++) {
        field->value += field->at < start && field->end >= end ? growth : 0;
        field->end += field->end && field->end >= end ? growth : 0;
        field->at += field->at >= end ? growth : 0;
    }
    for (size_t later = part + 1; later <= PART_COUNT; later++)
        nesting->starts[later] += growth;
    arrsetcap(nesting->text, nesting->starts[PART_COUNT]);
    memmove(nesting->text + start + bytes.size, nesting->text + end, after);
    if (bytes.size)
        memcpy(nesting->text + start, bytes.data, bytes.size);
    arrsetlen(nesting->text, nesting->starts[PART_COUNT]);
}

size_t nesting_level_size(const Nesting *nesting)
{
    return nesting_part(nesting, PART_OPENING).size + nesting_part(nesting, PART_CLOSING).size;
}

/* The start and the openings are written inside out, as a length depends on its content. */
typedef struct Backwards {
    uint8_t *at;
    size_t growth; /* of all that has been written, against the nesting's own text */
} Backwards;

static void put_before(Backwards *out, const uint8_t *bytes, size_t size)
{
    out->at -= size;
    memcpy(out->at, bytes, size);
}

static void write_part(Backwards *out, const Nesting *nesting, Part part, size_t copy)
{
    size_t end = nesting->starts[part + 1];
    for (size_t i = nesting->field_count; i-- > 0;) {
        const Field *field = &nesting->fields[i];
        if (field->at < nesting->starts[part] || field->at >= end)
            continue;
        uint8_t number[LONGEST_NUMBER];
        const size_t size =
            write_number(number, field->format, field->value + (field->end ? out->growth : copy));
        put_before(out, nesting->text + field->at + field->size, end - field->at - field->size);
        put_before(out, number, size);
        out->growth += size - field->size;
        end = field->at;
    }
    put_before(out, nesting->text + nesting->starts[part], end - nesting->starts[part]);
}

static void write_with_fields(const Nesting *nesting, size_t copies, uint8_t **input)
{
    const size_t numbers = nesting->field_count * LONGEST_NUMBER;
    const size_t room = nesting->starts[PART_OPENING] +
                        copies * (nesting_part(nesting, PART_OPENING).size + numbers);
    Backwards out = {arraddnptr(*input, room + 1) + room, 0};
    for (size_t copy = copies; copy-- > 0;) {
        write_part(&out, nesting, PART_OPENING, copy);
        out.growth += copy ? nesting_level_size(nesting) : 0;
    }
    write_part(&out, nesting, PART_START, 0);
    const size_t size = (size_t)(*input + room - out.at);
    memmove(*input, out.at, size);
    arrsetlen(*input, size);
}

void nesting_write(const Nesting *nesting, size_t copies, uint8_t **input)
{
    arrsetlen(*input, 0);
    if (nesting->field_count)
        write_with_fields(nesting, copies, input);
    for (Part part = nesting->field_count ? PART_LEAF : PART_START; part < PART_COUNT; part++) {
        const Bytes bytes = nesting_part(nesting, part);
        append_copies(input, bytes.data, bytes.size,
                      part == PART_OPENING || part == PART_CLOSING ? copies : 1);
    }
}

void nesting_rotate(Nesting *nesting, size_t offset)
{
    const Nesting old = *nesting;
    const size_t opening = nesting_part(&old, PART_OPENING).size, level = nesting_level_size(&old);
    const size_t cut = old.starts[PART_OPENING] + offset;
    bool can_rotate = offset && !splits_field(&old, cut);
    for (size_t i = 0; i < old.field_count; i++)
        can_rotate &= !old.fields[i].end;
    uint8_t *twice = NULL;
    if (can_rotate)
        nesting_write(&old, 2, &twice);
    /* A counter that has gained a digit would move the cuts. */
    if (can_rotate && arrlenu(twice) == arrlenu(old.text) + level) {
        nesting_cut(nesting, bytes_of(twice),
                    (size_t[]){cut, cut + opening, old.starts[PART_CLOSING] + level,
                               old.starts[PART_REST] + level});
        for (size_t i = 0; i < 2 * old.field_count; i++) {
            Field field = old.fields[i % old.field_count];
            field.at += i / old.field_count * opening;
            field.value += i / old.field_count;
            if (field.at >= cut)
                nesting_add_field(nesting, &field);
        }
    }
    arrfree(twice);
}

/* Each field is taken to need as many bytes as the largest value would. */
size_t nesting_most_copies(const Nesting *nesting, size_t length)
{
    size_t once = arrlenu(nesting->text), each = nesting_level_size(nesting);
    for (const Field *field = nesting->fields; field < nesting->fields + nesting->field_count;
         field++) {
        uint8_t number[LONGEST_NUMBER];
        const size_t size = write_number(number, field->format, field->value + length);
        const size_t more = size - min_u64(size, field->size);
        once += more;
        each += field->at >= nesting->starts[PART_OPENING] ? more : 0;
    }
    return once > length || !each ? 0 : 1 + (length - once) / each;
}
