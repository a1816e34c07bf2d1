/* Finds libctru's functions in a program, and acts when they are called. */
#include "hle/horizon/libctru/runtime.h"

#include "core/base/alloc.h"
#include "core/machine/enlarge.h"
#include "hle/horizon/kernel/exceptions.h"
#include "hle/horizon/output/output.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Holds the arguments, and keeps an enlarged stack well clear of the data. */
    SPACE_ABOVE_IMAGE = 16 << 20
};

typedef enum HookKind {
    HOOK_STACK_READY,
    HOOK_EXIT,
    HOOK_CONSOLE_WRITE,
    HOOK_DEBUG_WRITE,
    HOOK_WRITE,
    HOOK_ABORT,
    HOOK_STACK_SMASHED,
    HOOK_BUFFER_OVERRUN,
    HOOK_PANIC_BEGINS,
    HOOK_PANIC_UNWINDS,
    HOOK_COUNT,
} HookKind;

typedef struct RuntimeHooks {
    uint32_t addresses[HOOK_COUNT]; /* 0 where the program has no such function */
    uint32_t image_end;
    uint32_t devices, descriptors;     /* newlib's tables */
    uint32_t console_pointer, console; /* libctru's currentConsole, and its last value */
    uint64_t first_cursor;
} RuntimeHooks;

/* Finding the functions. */

static uint32_t word_at(const Image *image, uint32_t address)
{
    uint32_t word = 0;
    const uint8_t *bytes = image_at(image, address, sizeof word);
    if (bytes)
        memcpy(&word, bytes, sizeof word);
    return word;
}

/* The first place at or after `from` where the code has these instructions, or 0. */
static uint32_t find_code(const Image *image, uint32_t from, const uint32_t *words, size_t count)
{
    const uint8_t *end = image->bytes + image->code_size;
    for (const uint8_t *next = image_at(image, from, 0); next && next < end; next++) {
        next = memmem(next, (size_t)(end - next), words, count * sizeof *words);
        if (!next)
            break;
        if ((next - image->bytes) % 4 == 0)
            return image->start + (uint32_t)(next - image->bytes);
    }
    return 0;
}

/* Start-up adds __stacksize__ to the start of the heap and rounds up. Returns that variable. */
static uint32_t find_stack_setup(RuntimeHooks *hooks, const Image *image)
{
    static const uint32_t setup[] = {
        0xe5933000, /* ldr r3, [r3] */
        0xe08dd003, /* add sp, sp, r3 */
        0xe28dd007, /* add sp, sp, #7 */
        0xe3ddd007, /* bics sp, sp, #7 */
    };
    const uint32_t load_r3_literal = 0xe59f3000;
    uint32_t address = find_code(image, image->start, setup, COUNT_OF(setup));
    uint32_t literal_offset = word_at(image, address - 4) - load_r3_literal;
    if (!address || literal_offset > 0xfff)
        return 0;
    hooks->addresses[HOOK_STACK_READY] = address + sizeof setup;
    return word_at(image, address + 4 + literal_offset);
}

/* __ctru_exit makes up to two calls, goes back to the first stack, and branches. */
static uint32_t find_exit(const Image *image, uint32_t from)
{
    const uint32_t load_sp = 0xe592d000;
    for (uint32_t at = from; (at = find_code(image, at, &load_sp, 1)); at += 4) {
        if (word_at(image, at - 4) >> 12 != 0xe59f2 || word_at(image, at + 4) >> 24 != 0xea)
            continue;
        at -= 4;
        while (word_at(image, at - 4) >> 24 == 0xeb)
            at -= 4;
        return at;
    }
    return 0;
}

/* An output-only device is its name, three empty fields, and its write function. */
static void find_devices(RuntimeHooks *hooks, const Image *image)
{
    for (uint32_t offset = (uint32_t)align_up(image->code_size, 4); offset + 20 <= image->size;
         offset += 4) {
        uint32_t fields[5];
        memcpy(fields, image->bytes + offset, sizeof fields);
        if (fields[1] | fields[2] | fields[3] || fields[4] - image->start >= image->code_size)
            continue;
        const uint8_t *name = image_at(image, fields[0], 4);
        if (name && memcmp(name, "con", 4) == 0)
            hooks->addresses[HOOK_CONSOLE_WRITE] = fields[4] & ~1U;
        else if (name && memcmp(name, "svc", 4) == 0)
            hooks->addresses[HOOK_DEBUG_WRITE] = fields[4] & ~1U;
    }
}

static uint32_t address_of(Horizon *h, const char *name)
{
    Symbol symbol;
    return symbols_find(h->machine->symbols, name, &symbol) ? (uint32_t)symbol.address : 0;
}

static void find_by_symbols(Horizon *h, RuntimeHooks *hooks)
{
    static const struct {
        HookKind kind;
        bool rust;
        const char *name;
    } functions[] = {
        {HOOK_EXIT, false, "__ctru_exit"},
        {HOOK_WRITE, false, "_write_r"},
        {HOOK_ABORT, false, "abort"},
        {HOOK_STACK_SMASHED, false, "__stack_chk_fail"},
        {HOOK_BUFFER_OVERRUN, false, "__chk_fail"},
        {HOOK_PANIC_BEGINS, true, "std::panicking::rust_panic_with_hook"},
        {HOOK_PANIC_BEGINS, true, "std::panicking::panic_with_hook"},
        {HOOK_PANIC_UNWINDS, true, "rust_panic"},
        {HOOK_PANIC_UNWINDS, true, "__rustc::rust_panic"},
    };
    bool is_rust = address_of(h, "rust_eh_personality");
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!hooks->addresses[functions[i].kind] && (is_rust || !functions[i].rust))
            hooks->addresses[functions[i].kind] = address_of(h, functions[i].name);
    }
    /* Without its end, a panic that is caught would look like one that never finished. */
    if (!hooks->addresses[HOOK_PANIC_UNWINDS])
        hooks->addresses[HOOK_PANIC_BEGINS] = 0;

    const uint64_t descriptor_table_size = 1024 * sizeof(uint32_t);
    Symbol table;
    hooks->devices = address_of(h, "devoptab_list");
    if (symbols_find(h->machine->symbols, "handles", &table) && table.size == descriptor_table_size)
        hooks->descriptors = (uint32_t)table.address;
}

void runtime_attach(Horizon *h, const Image *image)
{
    RuntimeHooks *hooks = STATE(h, hooks);
    uint32_t stack_size_variable = find_stack_setup(hooks, image);
    Optional stack_size = h->run->options->stack_size;
    if (stack_size_variable && stack_size.given)
        device_write(h, stack_size_variable, &(uint32_t){(uint32_t)stack_size.value}, 4);
    hooks->addresses[HOOK_EXIT] = find_exit(image, hooks->addresses[HOOK_STACK_READY]);
    hooks->image_end = image->start + image->memory_size;
    find_devices(hooks, image);
    find_by_symbols(h, hooks);
    for (size_t i = 0; i < HOOK_COUNT; i++) {
        if (hooks->addresses[i])
            machine_add_breakpoint(h->machine, hooks->addresses[i]);
    }
}

bool runtime_makes_main_stack(const Horizon *h)
{
    return h->hooks->addresses[HOOK_STACK_READY] != 0;
}

/* Crashes. */

static void crash(Horizon *h, Finding *finding, int signal)
{
    findings_add(h->machine, finding);
    findings_keep_latest(h->machine->findings);
    scheduler_end(h->run->scheduler, OUTCOME_CRASH, signal);
}

void runtime_abort(Thread *thread, const char *format, ...)
{
    Horizon *h = thread->horizon;
    if (exceptions_end_run(h))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *message = alloc_vprintf(format, arguments);
    va_end(arguments);
    crash(h, diagnose_abort(h->machine, thread->task->thread, "%s", message), SIGABRT);
    free(message);
}

void runtime_check_hidden_crash(Horizon *h, bool cut_short)
{
    const char *message = output_panic_line(h);
    if (exceptions_end_run(h) || h->machine->outcome.kind != OUTCOME_RUNNING || h->exit_status != 0)
        return;
    Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (thread->panicking)
            break;
    }
    if (!thread && message && cut_short && !h->exiting)
        thread = TAILQ_FIRST(&h->threads);
    if (thread)
        runtime_abort(thread, "the program panicked%s%s", message ? ": " : "",
                      message ? message : "");
}

/* The hooks. */

static void stack_ready(Horizon *h, Thread *thread)
{
    const Registers *regs = thread_registers(thread);
    uint32_t size = (uint32_t)regs->r[3];
    if (mem_accessible(h->memory, regs->sp - size, size, ACCESS_WRITE) < size) {
        Finding *finding = diagnose_here(
            h->machine, thread->task->thread, FINDING_STACK_OVERFLOW,
            "the main stack (%u bytes) is larger than the heap that it comes from", size);
        crash(h, finding, SIGSEGV);
        return;
    }
    StackSpec spec = {.kind = STACK_MAIN,
                      .thread = thread->id,
                      .top = regs->sp,
                      .size = max_u64(size, 1),
                      .setting = "__stacksize__"};
    machine_extend_stack(h->machine, &spec, h->hooks->image_end + SPACE_ABOVE_IMAGE);
    thread->stack = stacks_declare(h->machine->stacks, &spec);
}

static void exit_begins(Horizon *h, Thread *thread)
{
    if (h->exiting)
        return;
    /* A shell would see only the low byte, which must not turn a failure into success. */
    uint32_t status = (uint32_t)thread_registers(thread)->r[0];
    h->exit_status = status != 0 && (status & 0xff) == 0 ? 1 : (int)(status & 0xff);
    h->exiting = true;
    runtime_check_hidden_crash(h, false);
}

/* Among the first things that con_write loads is a pointer to a console, which starts with its
 * font. */
static uint32_t find_console_pointer(Horizon *h)
{
    const uint32_t characters_0_to_255 = 256 << 16;
    uint32_t start = h->hooks->addresses[HOOK_CONSOLE_WRITE];
    for (uint32_t at = start; at < start + 512; at += 4) {
        uint32_t instruction = device_word(h, at);
        if ((instruction & 0x0fff0000) != 0x059f0000) /* ldr rN, [pc, #offset] */
            continue;
        /* The compiler may reach several variables from one address. */
        uint32_t base = device_word(h, at + 8 + (instruction & 0xfff));
        for (uint32_t variable = base; variable - base < 256; variable += 4) {
            if (device_word(h, device_word(h, variable) + 4) == characters_0_to_255)
                return variable;
        }
    }
    return 0;
}

/* Its column and row follow the font and the framebuffer. */
static uint64_t console_cursor(Horizon *h)
{
    uint64_t cursor;
    device_read(h, device_word(h, h->hooks->console_pointer) + 12, &cursor, sizeof cursor);
    return cursor;
}

/*
 * consoleClear writes nothing, and shows only in that the cursor is back where it began. That is
 * 0,0 or 1,1, by libctru's version.
 */
static bool cursor_is_home(Horizon *h)
{
    uint64_t home = h->hooks->first_cursor;
    return h->hooks->console_pointer && (home == 0 || home == join_words(1, 1)) &&
           console_cursor(h) == home;
}

static void console_write(Horizon *h, Thread *thread)
{
    RuntimeHooks *hooks = h->hooks;
    if (!hooks->console) {
        hooks->console_pointer = find_console_pointer(h);
        hooks->first_cursor = console_cursor(h);
    }
    uint32_t console = device_word(h, hooks->console_pointer) | 1;
    if (console != hooks->console || cursor_is_home(h))
        output_change_console(h);
    hooks->console = console;
    const Registers *regs = thread_registers(thread);
    output_from_guest(h, CHANNEL_CONSOLE, (uint32_t)regs->r[2], (uint32_t)regs->r[3]);
}

static void debug_write(Horizon *h, Thread *thread)
{
    (void)h;
    thread->writing_stream = true;
}

static bool is_discarded(Horizon *h, uint32_t fd)
{
    const RuntimeHooks *hooks = h->hooks;
    uint32_t index = fd;
    if (hooks->descriptors) {
        uint32_t descriptor = device_word(h, hooks->descriptors + 4 * fd);
        if (!descriptor)
            return false;
        index = device_word(h, descriptor);
    }
    char name[sizeof "stdnull"];
    uint32_t device = device_word(h, hooks->devices + 4 * index);
    device_read(h, device_word(h, device), name, sizeof name);
    return hooks->devices && memcmp(name, "stdnull", sizeof name) == 0;
}

/* Takes over a write that the program would throw away, and that older ones would call failed. */
static void stream_write(Horizon *h, Thread *thread)
{
    Registers *regs = thread_registers(thread);
    uint32_t fd = (uint32_t)regs->r[1];
    if ((fd != STDOUT_FILENO && fd != STDERR_FILENO) || !is_discarded(h, fd))
        return;
    if (output_from_guest(h, fd == STDOUT_FILENO ? CHANNEL_STDOUT : CHANNEL_STDERR,
                          (uint32_t)regs->r[2], (uint32_t)regs->r[3])) {
        regs->r[0] = regs->r[3];
        registers_jump(regs, ARCH_ARM, regs->r[ARM_LR]);
    }
}

static void abort_called(Horizon *h, Thread *thread)
{
    (void)h;
    runtime_abort(thread, "the program called abort");
}

static void check_failed(Horizon *h, Thread *thread)
{
    (void)h;
    runtime_abort(thread, "newlib would now exit with status 127");
}

static void panic_begins(Horizon *h, Thread *thread)
{
    (void)h;
    thread->panicking = true;
}

static void panic_unwinds(Horizon *h, Thread *thread)
{
    (void)h;
    thread->panicking = false;
}

void runtime_breakpoint(Horizon *h, Thread *thread, uint32_t address)
{
    static void (*const handlers[HOOK_COUNT])(Horizon *, Thread *) = {
        [HOOK_STACK_READY] = stack_ready,     [HOOK_EXIT] = exit_begins,
        [HOOK_CONSOLE_WRITE] = console_write, [HOOK_DEBUG_WRITE] = debug_write,
        [HOOK_WRITE] = stream_write,          [HOOK_ABORT] = abort_called,
        [HOOK_STACK_SMASHED] = check_failed,  [HOOK_BUFFER_OVERRUN] = check_failed,
        [HOOK_PANIC_BEGINS] = panic_begins,   [HOOK_PANIC_UNWINDS] = panic_unwinds,
    };
    for (size_t i = 0; i < HOOK_COUNT; i++) {
        if (address && h->hooks->addresses[i] == address)
            handlers[i](h, thread);
    }
}

/* Thread stacks. */

/*
 * threadCreate passes the new thread its record, which ends with the stack's top and is followed
 * by the stack. Returns the stack's lowest address, or 0 if there is no such record.
 */
static uint32_t bottom_after_record(Horizon *h, uint32_t record, uint32_t top)
{
    const uint32_t longest_record = 2048;
    if (record % 4 != 0)
        return 0;
    for (uint32_t at = record; at - record < longest_record && (uint64_t)at + 12 < top; at += 4) {
        if (device_word(h, at) == top)
            return (uint32_t)align_up(at + 4, 8);
    }
    return 0;
}

/* How the program sets the size of a stack that threadCreate makes, or NULL if it cannot. */
static const char *setting_of_creator(Symbols *symbols, const StackOrigin *origin)
{
    const char *setting = "threadCreate";
    for (size_t i = 0; i < COUNT_OF(origin->calls) && origin->calls[i]; i++) {
        Symbol symbol;
        if (!symbols_at(symbols, origin->calls[i], &symbol))
            continue;
        if (strcmp(symbol.name, "pthread_create") == 0)
            setting = "pthread_create";
        else if (strstr(symbol.name, "_M_start_thread")) /* C++'s std::thread */
            return NULL;
    }
    return setting;
}

void runtime_declare_thread_stack(Horizon *h, Thread *thread, const Thread *creator)
{
    GuestThread *guest = thread->task->thread;
    Symbols *symbols = h->machine->symbols;
    uint32_t top = (uint32_t)guest->regs.sp;
    uint32_t record = (uint32_t)guest->regs.r[0];
    uint32_t bottom = bottom_after_record(h, record, top);
    StackSpec spec = {.kind = STACK_THREAD,
                      .thread = thread->id,
                      .top = top,
                      .size = bottom ? top - bottom : 0,
                      .origin =
                          machine_stack_origin(h->machine, creator->task->thread, bottom ? 2 : 1)};
    spec.setting = bottom ? setting_of_creator(symbols, &spec.origin) : "svcCreateThread";
    Symbol symbol;
    if (!bottom && symbols_at(symbols, top - 1, &symbol) && !symbol.is_function)
        spec.size = top - symbol.address;
    Optional limit = h->run->options->thread_stack_size;
    if (limit.given && (spec.size == 0 || limit.value < spec.size)) {
        spec.size = max_u64(min_u64(limit.value, top), 1);
        spec.setting = "--thread-stack-size";
    }
    machine_move_stack(h->machine, &spec);
    guest->regs.sp = spec.top;
    thread->stack = stacks_declare(h->machine->stacks, &spec);

    if (symbols_at(symbols, bottom ? device_word(h, record + 4) & ~1U : guest->regs.pc, &symbol))
        (void)snprintf(guest->name, sizeof guest->name, "%s", symbol.name);
}
