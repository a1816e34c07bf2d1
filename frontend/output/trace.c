/*
 * Writes trace events as text or JSON. Lines are put together by hand, from cached names: printf
 * would be five times too slow.
 */
#include "frontend/output/trace.h"

#include "core/arch/disassemble.h"
#include "core/base/alloc.h"
#include "core/base/printable.h"
#include "core/explain/report/json.h"
#include "core/memory/fetch.h"
#include "frontend/output/streamed_file.h"
#include "frontend/process/descriptor.h"

#include <string.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 256 * 1024,
    LONGEST_TEXT = 4096,                  /* of a name or an event's text; more is cut */
    MAX_LINE_SIZE = 4 * 5 * LONGEST_TEXT, /* three such texts at five bytes for one, and the rest */
    CACHE_SIZE = 8192,
};

/* Escaped for the writer's format. */
typedef struct Text {
    char *bytes;
    size_t length;
} Text;

typedef struct CachedName {
    const char *name; /* Symbols keeps it, so the pointer is its identity */
    Text text;
} CachedName;

typedef struct CachedInstruction {
    Instruction instruction;
    Text text;
} CachedInstruction;

struct TraceWriter {
    int fd;
    int (*write)(int fd, const void *data, size_t size);
    bool json;
    EventSet flushing; /* the kinds that go out at once */
    int process;
    int error;
    Machine *machine;
    char *end;
    CachedName names[CACHE_SIZE];
    CachedInstruction instructions[CACHE_SIZE];
    char buffer[BUFFER_SIZE + MAX_LINE_SIZE];
};

#define PUT(writer, literal) put_bytes(writer, literal, sizeof(literal) - 1)

static inline void put_bytes(TraceWriter *writer, const char *bytes, size_t length)
{
    writer->end = mempcpy(writer->end, bytes, length);
}

static void put_string(TraceWriter *writer, const char *text)
{
    writer->end = stpcpy(writer->end, text);
}

static void put_decimal(TraceWriter *writer, uint64_t value)
{
    size_t length = 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        length++;
    char *digit = writer->end += length;
    for (; length--; value /= 10)
        *--digit = (char)('0' + value % 10);
}

/* Text has the capitals that other 3DS emulators log, and JSON the quotes and small messages. */
static void put_hex(TraceWriter *writer, uint64_t value, unsigned bytes)
{
    const char *digits = writer->json ? "0123456789abcdef" : "0123456789ABCDEF";
    char *out = writer->end;
    if (writer->json)
        *out++ = '"';
    *out++ = '0';
    *out++ = 'x';
    for (unsigned shift = 8 * bytes; shift;) {
        shift -= 4;
        *out++ = digits[(value >> shift) & 0xf];
    }
    if (writer->json)
        *out++ = '"';
    writer->end = out;
}

static void put_address(TraceWriter *writer, GuestAddr address)
{
    put_hex(writer, address, address > UINT32_MAX ? 8 : 4);
}

static Text escape(const TraceWriter *writer, const char *raw)
{
    char *cut = alloc_printf("%.*s", LONGEST_TEXT, raw);
    char *bytes = NULL;
    if (writer->json) {
        json_t *string = json_printable(cut);
        bytes = alloc_checked(json_dumps(string, JSON_ENCODE_ANY));
        json_decref(string);
    } else {
        bytes = printable(cut);
    }
    free(cut);
    return (Text){bytes, strlen(bytes)};
}

static void put_text(TraceWriter *writer, const char *raw)
{
    size_t plain = 0;
    while (raw[plain] >= ' ' && raw[plain] <= '~' &&
           !(writer->json && (raw[plain] == '"' || raw[plain] == '\\')))
        plain++;
    if (!raw[plain] && plain <= LONGEST_TEXT) {
        put_bytes(writer, "\"", writer->json);
        put_bytes(writer, raw, plain);
        put_bytes(writer, "\"", writer->json);
        return;
    }
    Text text = escape(writer, raw);
    put_bytes(writer, text.bytes, text.length);
    free(text.bytes);
}

/* JSON has null for a nameless function. Text leaves it out, with the words that lead up to it. */
static void put_function(TraceWriter *writer, const char *lead, GuestAddr pc)
{
    Symbol symbol;
    bool named = symbols_at(writer->machine->symbols, pc, &symbol);
    if (named || writer->json)
        put_string(writer, lead);
    if (!named) {
        put_string(writer, writer->json ? "null" : "");
        return;
    }
    CachedName *cached = &writer->names[(symbol.address / 4) % CACHE_SIZE];
    if (cached->name != symbol.name) {
        free(cached->text.bytes);
        *cached = (CachedName){symbol.name, escape(writer, symbol.name)};
    }
    put_bytes(writer, cached->text.bytes, cached->text.length);
}

/* Starts a field: with its key in JSON, and in text with the words that go before it. */
#define FIELD(writer, key, words)                                                                  \
    ((writer)->json ? PUT(writer, ",\"" key "\":") : PUT(writer, words))

static void put_instruction(TraceWriter *writer, const Event *event)
{
    Instruction instruction;
    if (!instruction_fetch(writer->machine->memory, event->isa, event->pc, &instruction))
        return;
    CachedInstruction *cached = &writer->instructions[(event->pc / 2) % CACHE_SIZE];
    if (!cached->text.bytes || cached->instruction.address != instruction.address ||
        cached->instruction.encoding != instruction.encoding ||
        cached->instruction.isa != instruction.isa) {
        free(cached->text.bytes);
        *cached = (CachedInstruction){instruction, escape(writer, disassemble(&instruction).text)};
    }
    FIELD(writer, "encoding", " ");
    put_hex(writer, instruction.encoding, instruction.size);
    FIELD(writer, "instruction", " ");
    put_bytes(writer, cached->text.bytes, cached->text.length);
}

static void put_access_name(TraceWriter *writer, Access access)
{
    static const char *const names[][2] = {
        [ACCESS_READ] = {" Read", ",\"access\":\"read\""},
        [ACCESS_WRITE] = {" Write", ",\"access\":\"write\""},
        [ACCESS_FETCH] = {" Fetch", ",\"access\":\"fetch\""},
    };
    if (access < COUNT_OF(names) && names[access][0])
        put_string(writer, names[access][writer->json]);
}

/* " Write32 0x08007AB8 @ 0x07FFF8DC" */
static void put_access(TraceWriter *writer, const Event *event)
{
    put_access_name(writer, event->access);
    if (event->size || writer->json) {
        FIELD(writer, "size", "");
        put_decimal(writer, writer->json ? event->size : 8 * event->size);
    }
    if (event->access == ACCESS_WRITE) {
        FIELD(writer, "value", " ");
        put_hex(writer, event->value, event->size && event->size < 8 ? event->size : 8);
    }
    FIELD(writer, "address", " @ ");
    put_address(writer, event->address);
}

static void put_depth(TraceWriter *writer, const Event *event)
{
    FIELD(writer, "depth", " depth ");
    put_decimal(writer, event->value);
    FIELD(writer, "sp", " bytes, SP ");
    put_address(writer, event->address);
}

static void put_event_text(TraceWriter *writer, const Event *event)
{
    if (!event->text)
        return;
    FIELD(writer, "text", " ");
    put_text(writer, event->text);
}

static void put_tls(TraceWriter *writer, const Event *event)
{
    put_access_name(writer, event->access);
    put_event_text(writer, event);
    if (event->address) {
        FIELD(writer, "address", " @ ");
        put_address(writer, event->address);
    }
    FIELD(writer, "value", ", thread pointer ");
    put_address(writer, event->value);
}

static void put_call(TraceWriter *writer, const Event *event)
{
    FIELD(writer, "depth", " depth ");
    put_decimal(writer, event->value);
    FIELD(writer, "address", " to ");
    put_address(writer, event->address);
    put_function(writer, writer->json ? ",\"callee\":" : " ", event->address);
}

static const struct {
    const char *name;
    void (*put_details)(TraceWriter *writer, const Event *event);
} event_kinds[EVENT_KIND_COUNT] = {
    [EVENT_UNMAPPED] = {"unmapped", put_access},
    [EVENT_STACK] = {"stack", put_depth},
    [EVENT_UNDEFINED] = {"undefined", put_instruction},
    [EVENT_COPROC] = {"coproc", put_instruction},
    [EVENT_TLS] = {"tls", put_tls},
    [EVENT_SYSCALL] = {"syscalls", put_event_text},
    [EVENT_IPC] = {"ipc", put_event_text},
    [EVENT_GPU] = {"gpu", put_event_text},
    [EVENT_CALL] = {"calls", put_call},
    [EVENT_INSTRUCTION] = {"instructions", put_instruction},
};

const char *trace_name(EventKind kind)
{
    return event_kinds[kind].name;
}

TraceWriter *trace_writer_create(int fd, TraceFormat format, bool shared)
{
    /* A guest's output comes from its calls, so writing those out keeps the two in step. */
    const EventSet calls = EVENT_BIT(EVENT_SYSCALL) | EVENT_BIT(EVENT_IPC);
    TraceWriter *writer = NEW(TraceWriter);
    writer->fd = fd;
    writer->write = shared ? write_whole : streamed_file_write;
    writer->json = format == TRACE_JSONL;
    writer->flushing = isatty(fd) ? ~0U : shared ? calls : 0;
    writer->end = writer->buffer;
    return writer;
}

void trace_set_process(TraceWriter *writer, int process)
{
    writer->process = process;
}

int trace_flush(TraceWriter *writer)
{
    if (!writer->error && writer->end != writer->buffer)
        writer->error = writer->write(writer->fd, writer->buffer, writer->end - writer->buffer);
    writer->end = writer->buffer;
    return writer->error;
}

void trace_forget_machine(TraceWriter *writer)
{
    for (size_t i = 0; i < CACHE_SIZE; i++)
        writer->names[i].name = NULL;
}

void trace_write(TraceWriter *writer, Machine *machine, const Event *event)
{
    writer->machine = machine;
    if (writer->json)
        PUT(writer, "{\"event\":\"");
    put_string(writer, event_kinds[event->kind].name);
    if (writer->json)
        PUT(writer, "\"");
    event_kinds[event->kind].put_details(writer, event);
    FIELD(writer, "pc", " at PC ");
    put_address(writer, event->pc);
    put_function(writer, writer->json ? ",\"function\":" : " in ", event->pc);
    FIELD(writer, "thread", " (thread ");
    put_decimal(writer, event->thread);
    if (writer->process) {
        FIELD(writer, "process", " of process ");
        put_decimal(writer, (uint64_t)writer->process);
    }
    put_bytes(writer, writer->json ? "}\n" : ")\n", 2);
    if (writer->end >= writer->buffer + BUFFER_SIZE || (writer->flushing & EVENT_BIT(event->kind)))
        (void)trace_flush(writer);
}
