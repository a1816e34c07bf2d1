/*
 * Finds the argument of printf or scanf that a conversion took for a pointer, though it was none.
 */
#include "core/debug/origin/causes/causes.h"

#include <string.h>

enum {
    LONGEST_FORMAT = 4096,
    MOST_WRAPPERS = 4,
    STRING_READ_SLACK = 64, /* string functions round an address down, and read in large steps */
};

/* Where the calling convention puts the next of a variable list of arguments. */
typedef struct ArgumentCursor {
    bool is_aarch64;
    unsigned registers, vectors;
    GuestAddr stack;
} ArgumentCursor;

static Location next_argument(ArgumentCursor *cursor, bool is_wide, bool is_real)
{
    const unsigned word = cursor->is_aarch64 ? 8 : 4;
    const unsigned words = is_wide && !cursor->is_aarch64 ? 2 : 1;
    if (cursor->is_aarch64 && is_real && cursor->vectors++ < 8)
        return (Location){0};
    cursor->registers = align_up(cursor->registers, words);
    if (!(cursor->is_aarch64 && is_real) && cursor->registers < (cursor->is_aarch64 ? 8 : 4)) {
        cursor->registers += words;
        return (Location){false, (cursor->registers - words) * sizeof(uint64_t), .size = word};
    }
    cursor->stack = align_up(cursor->stack, (uint64_t)words * word) + (uint64_t)words * word;
    return (Location){true, cursor->stack - (uint64_t)words * word, .size = word};
}

typedef struct Conversion {
    Phrase text;
    unsigned number; /* of its argument, counting from 1 after the format */
    Location location;
    uint64_t value;
    bool is_string;
} Conversion;

/* The machine is at the call. */
static bool find_conversion(Past *past, const char *format, bool scans, unsigned first_register,
                            GuestAddr address, Conversion *found)
{
    const Registers *regs = &past_thread(past)->regs;
    ArgumentCursor cursor = {past_word_size(past) == 8, first_register, .stack = regs->sp};
    unsigned number = 0;
    for (const char *start; (start = strchr(format, '%'));) {
        const char *letter = start + 1 + strspn(start + 1, "0123456789.*-+ #'hlLqjzt");
        if (!*letter || *letter == '$')
            return false;
        format = letter + 1;
        const bool skips = scans && start[1] == '*';
        if (*letter == '%' || *letter == 'm' || skips)
            continue;
        for (const char *star = start; star < letter; star++) {
            if (*star == '*' && ++number)
                next_argument(&cursor, false, false);
        }
        const bool is_real = !scans && strchr("aAeEfFgG", *letter);
        const bool is_wide = !scans && (is_real || strchr("Lqj", letter[-1]) ||
                                        (letter[-1] == 'l' && letter[-2] == 'l'));
        const Location location = next_argument(&cursor, is_wide, is_real);
        const uint64_t value = location.in_memory ? machine_word_at(past->machine, location.place)
                                                  : regs->r[location.place / sizeof(uint64_t)];
        *found = (Conversion){phrase("%.*s", (int)(format - start), start), ++number, location,
                              value, !scans && *letter == 's'};
        if ((scans || strchr("sn", *letter)) && (value || !found->is_string) &&
            (address - value + STRING_READ_SLACK) << 8 < 2U * STRING_READ_SLACK << 8 &&
            !mem_accessible(past->machine->memory, value, 1,
                            found->is_string ? ACCESS_READ : ACCESS_WRITE))
            return true;
    }
    return false;
}

/* The machine is left at the call. `index` is that of the format among its arguments. */
static bool has_bad_conversion(Past *past, const PastCall *call, int index, bool scans,
                               GuestAddr address, Conversion *found)
{
    char format[LONGEST_FORMAT];
    return index >= 0 && past_go(past, call->site.moment) &&
           mem_read_string(past->machine->memory, call->arguments[index], format, sizeof format) >=
               0 &&
           find_conversion(past, format, scans, index + 1, address, found);
}

static int index_of_argument(const Past *past, const PastCall *call, uint64_t value)
{
    const int in_registers = past->machine->target.arch == ARCH_ARM ? 4 : CALL_ARGUMENTS;
    for (int i = 0; i < in_registers; i++) {
        if (call->arguments[i] == value)
            return i;
    }
    return -1;
}

/*
 * A logging function passes its format on with a va_list, perhaps through several calls. The
 * arguments are those of its own call.
 */
static bool find_variadic_call(Past *past, const Site *site, GuestAddr address, PastCall *call,
                               Conversion *found)
{
    const int first = call_argument_with(call, "v");
    const GuestAddr format = first < 0 ? 0 : call->arguments[first];
    for (size_t outward = 0; format && outward < MOST_WRAPPERS; outward++) {
        *call = call_around(past, site, site->library_calls + outward);
        if (call->is_known && index_of_argument(past, call, format) < 0)
            *call = jump_around(past, site, site->library_calls + outward);
        const int index = call->is_known ? index_of_argument(past, call, format) : -1;
        if (index < 0)
            break;
        if (has_bad_conversion(past, call, index, false, address, found))
            return true;
    }
    return false;
}

bool describe_bad_conversion(Explanation *explanation, const Site *site, GuestAddr address)
{
    Past *past = explanation->past;
    const char *letters = library_arguments(site_library_function(site).text);
    if (!letters || !strpbrk(letters, "fgv"))
        return false;
    PastCall call = library_call_around(past, site);
    Conversion found;
    if (strchr(letters, 'v') ? !find_variadic_call(past, site, address, &call, &found)
                             : !has_bad_conversion(past, &call, call_argument_with(&call, "fg"),
                                                   strchr(letters, 'g') != NULL, address, &found))
        return false;
    const Phrase value = phrase_value(past, found.value, false);
    explanation_add(
        explanation, &call.site, "`%s` took argument %u after the format, which is %s, in %s in %s",
        found.text.text, found.number, value.text, call.text.text, site_place(&call.site).text);
    found.location.thread = call.site.thread;
    found.location.moment = call.site.moment;
    const Slice slice = slice_from_location(past, found.location, FOLLOW_BAD_VALUE);
    explanation->is_about_number = true;
    /* A number that is no address is usually the right one, for another conversion. */
    (slice.steps && slice.steps[0].value ? describe_slice_briefly : describe_slice)(explanation,
                                                                                    &slice);
    explanation->has_misuse = true;
    explanation->headline =
        phrase("an argument of %s does not fit `%s` in %s: %s is not %s", call.name.text,
               found.text.text, site_function(&call.site).text, value.text,
               found.is_string ? "the address of a string" : "an address to write to");
    return true;
}
