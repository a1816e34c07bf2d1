/* What DWARF says of each function, in terms that stay the same when other things move. */
#include "core/explain/diff/build.h"

#include "core/base/containers.h"

#include <dwarf.h>

typedef struct Reading {
    FunctionDigest *function;
    Digest entry, location;
    Dwarf_Attribute name, origin;
} Reading;

static uint64_t relative(const FunctionDigest *function, Dwarf_Addr address)
{
    uint64_t offset = address - function->range.start;
    return offset <= function->size ? offset : UINT64_MAX;
}

static bool operand_is_position(unsigned atom)
{
    switch (atom) {
    case DW_OP_addr:
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
    case DW_OP_implicit_pointer:
    case DW_OP_GNU_implicit_pointer:
    case DW_OP_GNU_parameter_ref:
    case DW_OP_GNU_variable_value:
    case DW_OP_convert:
    case DW_OP_GNU_convert:
    case DW_OP_reinterpret:
    case DW_OP_GNU_reinterpret:
    case DW_OP_const_type:
    case DW_OP_GNU_const_type:
        return true;
    default:
        return false;
    }
}

static void digest_location(Reading *reading, Dwarf_Attribute *attribute)
{
    Digest *digest = &reading->location;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Op *ops;
    size_t count;
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(attribute, at, &base, &start, &end, &ops, &count)) > 0;) {
        digest_number(digest,
                      relative(reading->function, start) << 32 ^ relative(reading->function, end));
        for (const Dwarf_Op *op = ops; op < ops + count; op++) {
            digest_number(digest, op->atom ^ (operand_is_position(op->atom) ? 0 : op->number << 8));
            if (op->atom == DW_OP_bregx || op->atom == DW_OP_bit_piece)
                digest_number(digest, op->number2);
            /* For these, libdw points the second operand at their bytes. */
            if (op->atom == DW_OP_implicit_value || op->atom == DW_OP_entry_value ||
                op->atom == DW_OP_GNU_entry_value) {
                Dwarf_Attribute inner;
                Dwarf_Block block;
                if (dwarf_getlocation_attr(attribute, op, &inner) == 0 &&
                    dwarf_formblock(&inner, &block) == 0)
                    digest_bytes(
                        digest, block.data,
                        min_u64(block.length, op->atom == DW_OP_implicit_value ? SIZE_MAX : 1));
            }
        }
    }
}

static int digest_attribute(Dwarf_Attribute *attribute, void *context)
{
    Reading *reading = context;
    Digest *digest = &reading->entry;
    Dwarf_Word number;
    Dwarf_Block block;
    Dwarf_Die other;
    switch (attribute->code) {
    case DW_AT_sibling:
    case DW_AT_GNU_locviews:
    case DW_AT_decl_file: /* indices into tables that other functions share */
    case DW_AT_call_file:
    case DW_AT_ranges:
        return DWARF_CB_OK;
    case DW_AT_location:
    case DW_AT_frame_base:
        digest_location(reading, attribute);
        return DWARF_CB_OK;
    case DW_AT_const_value:
        digest = &reading->location;
        break;
    case DW_AT_name:
        reading->name = *attribute;
        break;
    case DW_AT_abstract_origin:
        reading->origin = *attribute;
        return DWARF_CB_OK;
    default:
        break;
    }
    digest_number(digest, attribute->code);
    const char *text;
    if (dwarf_formaddr(attribute, &number) == 0)
        digest_number(digest, relative(reading->function, number));
    else if (attribute->form != DW_FORM_sec_offset && dwarf_formudata(attribute, &number) == 0)
        digest_number(digest, number);
    else if ((text = dwarf_formstring(attribute)))
        digest_text(digest, text);
    else if (attribute->code == DW_AT_type && dwarf_formref_die(attribute, &other))
        digest_text(digest, dwarf_diename(&other));
    else if (attribute->code == DW_AT_const_value && dwarf_formblock(attribute, &block) == 0)
        digest_bytes(digest, block.data, block.length);
    return DWARF_CB_OK;
}

static void digest_die(FunctionDigest *function, Dwarf_Die *die, int tag)
{
    Reading reading = {.function = function, .entry = (Digest)tag};
    dwarf_getattrs(die, digest_attribute, &reading, 0);
    Dwarf_Die origin;
    const char *name = reading.name.valp ? dwarf_formstring(&reading.name)
                       : reading.origin.valp && dwarf_formref_die(&reading.origin, &origin)
                           ? dwarf_diename(&origin)
                           : NULL;
    digest_text(&reading.entry, name);
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
        arrput(function->variables, ((Variable){name ? name : "(unnamed)", reading.location}));
    else
        digest_number(&reading.entry, reading.location);
    /* A sum, since the order of variables is compared apart. */
    function->entries += reading.entry;
}

static FunctionDigest *function_at(Build *build, const Unit *unit, Dwarf_Addr address)
{
    const Span *span = spans_find(unit->functions, address);
    return span ? &build->functions[span->value] : NULL;
}

static FunctionDigest *function_of(Build *build, const Unit *unit, Dwarf_Die *die)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    FunctionDigest *function =
        dwarf_ranges(die, 0, &base, &start, &end) > 0 ? function_at(build, unit, start) : NULL;
    /* Each unit that instantiated a template describes the one copy that the linker kept. */
    return function && !function->has_debug_info ? function : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): `capacity` bounds it
static void read_children(Build *build, const Unit *unit, Dwarf_Die *parent, FunctionDigest *outer,
                          unsigned capacity)
{
    Dwarf_Die die;
    if (!capacity || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        FunctionDigest *function =
            tag == DW_TAG_subprogram ? function_of(build, unit, &die) : outer;
        if (function) {
            function->has_debug_info = true;
            digest_die(function, &die, tag);
        }
        if (function || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
            tag == DW_TAG_enumeration_type)
            read_children(build, unit, &die, function, capacity - 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void read_lines(Build *build, const Unit *unit, Dwarf_Die *root)
{
    Dwarf_Lines *rows;
    size_t count;
    if (dwarf_getsrclines(root, &rows, &count) != 0)
        return;
    FunctionDigest *function = NULL;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr address = 0;
        int line = 0;
        int column = 0;
        bool is_end = true;
        dwarf_lineaddr(row, &address);
        dwarf_lineno(row, &line);
        dwarf_linecol(row, &column);
        dwarf_lineendsequence(row, &is_end);
        if (!function || address - function->range.start >= function->size)
            function = function_at(build, unit, address);
        if (function && !is_end)
            digest_number(&function->lines, (address - function->range.start) << 40 ^
                                                (uint64_t)line << 12 ^ (uint64_t)column);
    }
}

void build_read_debug_info(Build *build)
{
    const unsigned deepest_scope = 256;
    for (size_t i = 0; i < arrlenu(build->units); i++) {
        const Unit *unit = &build->units[i];
        Dwarf *dwarf = unit->functions ? module_dwarf(unit->listing->module) : NULL;
        Dwarf_Die root;
        uint8_t type;
        for (Dwarf_CU *cu = NULL;
             dwarf && dwarf_get_units(dwarf, cu, &cu, NULL, &type, &root, NULL) == 0;) {
            if (type != DW_UT_compile)
                continue;
            read_children(build, unit, &root, NULL, deepest_scope);
            read_lines(build, unit, &root);
        }
    }
}
