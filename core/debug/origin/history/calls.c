/* Reads a call's arguments at its entry, and its failed requests from the journal. */
#include "core/debug/origin/history/calls.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/history/writes.h"
#include "core/explain/inspect/error_number.h"
#include "core/explain/inspect/format.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_STRING = 100,
    LARGEST_DECIMAL = 1 << 24,
    SHORTEST_TEXT = 3, /* of an argument that may be anything */
};

Phrase phrase_value(const Past *past, uint64_t value, bool is_pointer)
{
    /* An int is as often negative as a pointer is that large. */
    const int64_t number = sign_extend(value, value >> 32 ? 64 : 32);
    if (is_pointer && !value)
        return phrase("null");
    return llabs(number) < LARGEST_DECIMAL && !past_is_pointer(past, value) && !is_pointer
               ? phrase("%" PRId64, number)
               : phrase_hex(value);
}

Phrase phrase_string(Past *past, GuestAddr address)
{
    if (!mem_accessible(past->machine->memory, address, 1, ACCESS_READ))
        return phrase_value(past, address, true);
    Scope scope = scope_open(past->machine, past->debugger->names, NULL, NULL);
    uint64_t length;
    const char *quoted = format_string(&scope, address, &length);
    const Phrase text = strlen(quoted) > LONGEST_STRING
                            ? phrase("%.*s\"...", LONGEST_STRING, quoted)
                            : phrase("%s", quoted);
    scope_close(&scope);
    return text;
}

/* Any few bytes can look like text, so it must be a constant, or look like the name of a file. */
static bool is_text(Past *past, GuestAddr address)
{
    char text[4096];
    const ssize_t length = mem_read_string(past->machine->memory, address, text, sizeof text);
    for (ssize_t i = 0; i < length; i++) {
        if (!isprint((unsigned char)text[i]) && !(text[i] == '\n' && i + 1 == length))
            return false;
    }
    const Region *region = mem_region_at(past->machine->memory, address);
    return length >= SHORTEST_TEXT &&
           (!(region->permissions & ACCESS_WRITE) || strpbrk(text, "/."));
}

bool is_constant_text(Past *past, GuestAddr address)
{
    return is_text(past, address) &&
           !(mem_region_at(past->machine->memory, address)->permissions & ACCESS_WRITE);
}

static Phrase phrase_argument(Past *past, char letter, uint64_t value)
{
    if (strchr("sfgv", letter))
        return phrase_string(past, value);
    if (letter == 'n' || letter == 'u')
        return phrase("%" PRIu64, value);
    if (letter == 'c' && value < 0x80 && isgraph((int)value))
        return phrase("'%c'", (int)value);
    if (letter == 'd' || letter == 'c')
        return phrase("%d", (int)value);
    return phrase_value(past, value, true);
}

/* Rust passes a string as an address and a length, and does not end it with a zero. */
static Phrase phrase_first_argument(Past *past, const PastCall *call)
{
    const Phrase text = phrase_string(past, call->arguments[0]);
    const bool is_rust = strstr(call->name.text, "::") && !strchr(call->name.text, '(');
    return is_rust && call->arguments[1] && call->arguments[1] < strcspn(text.text + 1, "\"\\")
               ? phrase("%.*s\"", (int)call->arguments[1] + 1, text.text)
               : text;
}

static Phrase phrase_call(Past *past, const PastCall *call, GuestAddr target)
{
    const Phrase callee =
        call->name.text[0] ? call->name : phrase("the function at %s", phrase_hex(target).text);
    if (!call->letters)
        return is_text(past, call->arguments[0])
                   ? phrase("%s, given %s", callee.text, phrase_first_argument(past, call).text)
                   : callee;
    Phrase text = phrase("%s(", callee.text);
    for (size_t i = 0; call->letters[i]; i++)
        text = phrase("%s%s%s", text.text, i ? ", " : "",
                      phrase_argument(past, call->letters[i], call->arguments[i]).text);
    return phrase("%s%s)", text.text, strpbrk(call->letters, "fg") ? ", ..." : "");
}

/* `moment` is that of the call or the jump. */
static PastCall call_at(Past *past, const Site *site, size_t outward, uint64_t made,
                        uint64_t moment)
{
    PastCall call = {.made = made};
    if (!past_go(past, moment))
        return call;
    call.site = site_here(past, 0);
    const DataFlow *flow = past_flow(past);
    GuestAddr target = 0;
    for (size_t i = 0; i < flow->write_count; i++) {
        if (!flow->writes[i].address && flow->writes[i].place == offsetof(Registers, pc))
            target = flow->writes[i].value->value;
    }
    memcpy(call.arguments, past_thread(past)->regs.r, sizeof call.arguments);
    for (size_t i = 0; i < CALL_ARGUMENTS; i++) {
        const Location location = call_argument_location(past, &call, i);
        if (location.in_memory)
            call.arguments[i] = machine_word_at(past->machine, location.place);
    }

    /* What was called has the right name, even if it has since jumped to another function. */
    Symbol symbol;
    const Site outer = site_outward(site, outward + 1);
    const bool is_named = symbols_at(past->machine->symbols, target, &symbol) && symbol.is_function;
    call.name = is_named ? library_public_name(symbol.name) : site_library_function(&outer);
    if (outward < site->library_calls) {
        if (outer.called)
            call.name = site_library_function(&outer);
        call.letters = library_arguments(call.name.text);
    }
    call.text = phrase_call(past, &call, target);
    call.is_known = true;
    return call;
}

PastCall call_around(Past *past, const Site *site, size_t outward)
{
    uint64_t made;
    if (!find_call(past, site->moment, outward, 0, &made))
        return (PastCall){0};
    return call_at(past, site, outward, made,
                   site->tail_pc && outward + 1 == site->library_calls ? site->tail_moment : made);
}

PastCall jump_around(Past *past, const Site *site, size_t outward)
{
    Symbol function;
    uint64_t made;
    uint64_t entered;
    return outward < site->chain.count && find_call(past, site->moment, outward, 0, &made) &&
                   symbols_at(site->symbols, site->chain.frames[outward].pc, &function) &&
                   find_last_run(past, function.address, site->thread, 0, site->moment, &entered) &&
                   entered > made
               ? call_at(past, site, outward, made, entered - 1)
               : (PastCall){0};
}

PastCall library_call_around(Past *past, const Site *site)
{
    return site->library_calls ? call_around(past, site, site->library_calls - 1) : (PastCall){0};
}

Location call_argument_location(Past *past, const PastCall *call, size_t index)
{
    Location location = argument_location(past, index, call->site.thread, call->site.moment);
    if (past->machine->target.arch == ARCH_ARM && index >= 4) {
        location.in_memory = true;
        location.place = call->site.chain.frames[0].sp + (index - 4) * location.size;
    }
    return location;
}

int call_argument_with(const PastCall *call, const char *letters)
{
    const char *found = call->letters ? strpbrk(call->letters, letters) : NULL;
    return found ? (int)(found - call->letters) : -1;
}

typedef struct RequestSearch {
    uint32_t thread;
    PastFailure found;
} RequestSearch;

static void consider_record(void *context, const Record *record, uint64_t moment)
{
    RequestSearch *search = context;
    if (record->kind != RECORD_FAILED_REQUEST ||
        (search->thread && record->numbers[0] != search->thread))
        return;
    char *texts = alloc_string((const char *)record->bytes);
    char *path = texts;
    const char *name = strsep(&path, "\n");
    const char *reason = path ? strsep(&path, "\n") : "";
    const bool has_path = path && path[0];
    if (has_path || !search->found.has_path)
        search->found = (PastFailure){
            true, moment, has_path ? phrase("%s(\"%s\")", name, path) : phrase("%s", name),
            phrase("%s", reason), has_path};
    free(texts);
}

PastFailure failed_request_between(Past *past, uint32_t thread, uint64_t from, uint64_t to)
{
    RequestSearch search = {.thread = thread};
    past_visit_records(past, from, to, consider_record, &search);
    return search.found;
}

PastFailure failed_request_in(Past *past, const PastCall *call)
{
    uint64_t returned;
    if (!call->is_known || !find_return(past, call->made, &returned))
        return (PastFailure){0};
    return failed_request_between(past, call->site.thread, call->site.moment, returned);
}

static bool read_errno(Past *past, uint64_t moment, uint32_t id, uint32_t *number)
{
    const GuestThread *thread =
        past_go(past, moment) ? machine_thread_with_id(past->machine, id) : NULL;
    GuestAddr address;
    return thread && errno_address(past->machine, thread, &address) &&
           mem_peek(past->machine->memory, address, number, sizeof *number);
}

Phrase error_set_by(Past *past, const PastCall *call)
{
    uint64_t returned;
    uint32_t before;
    uint32_t after;
    if (!read_errno(past, call->made, call->site.thread, &before) ||
        !find_return(past, call->made, &returned) ||
        !read_errno(past, returned, call->site.thread, &after) || !after || after == before)
        return (Phrase){""};
    /* Every C library agrees on the numbers up to ERANGE. */
    return after <= ERANGE ? phrase("%s", strerror((int)after))
                           : phrase("errno is %" PRIu32, after);
}
