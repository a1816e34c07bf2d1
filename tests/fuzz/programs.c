/* Targets whose input is a program. */
#include "tests/fuzz/targets.h"

#include "core/base/containers.h"
#include "core/program/code/unwind.h"
#include "core/program/symbols/module.h"
#include "core/tools/unwinding/unwinding.h"
#include "frontend/cli/commands.h"

enum {
    PLACES_ASKED = 24,
    FRAMES_UNWOUND = 8,
};

/* All that a report, a trace or a debugger may ask about an address. */
static void ask_about(Machine *machine, GuestAddr address)
{
    Symbols *symbols = machine->symbols;
    SourcePlace places[4];
    Symbol symbol;
    REQUIRE(symbols_locate(symbols, address, places, COUNT_OF(places)) > 0);
    symbols_content_at(symbols, address);
    if (symbols_at(symbols, address, &symbol))
        symbols_find(symbols, symbol.name, &symbol);
    if (places[0].file) {
        GuestAddr *copies = symbols_line_addresses(symbols, places[0].file, &places[0].line);
        arrfree(copies);
    }
    UnwindFrame frame = {machine->threads[0]->regs, .interrupted = true};
    frame.regs.pc = address;
    for (int i = 0; i < FRAMES_UNWOUND; i++) {
        if (!unwind_step(symbols, machine->memory, machine->target.arch, &frame))
            break;
    }
}

void fuzz_program(const uint8_t *data, size_t size)
{
    RunOptions options = throwaway_options(file_holding(data, size));
    if (size % 2) {
        machine_options_add_tool(&options.machine, &cfi_tool, NULL);
        machine_options_add_tool(&options.machine, &frame_pointer_tool, NULL);
    }
    Run *run = start_guest(&options);
    if (!run)
        return;
    Machine *machine = run->machine;
    GuestAddr entry = machine->threads[0]->regs.pc;
    for (GuestAddr i = 0; i < PLACES_ASKED; i++)
        ask_about(machine, entry + (i - PLACES_ASKED / 2) * 20);
    TlsLayout layout;
    if (symbols_tls_layout(machine->symbols, entry, &layout))
        arrfree(layout.variables);
    run_to_end(run);
    render_report(machine);
    run_destroy(run);
}

void fuzz_scan(const uint8_t *data, size_t size)
{
    Settings settings = {.run = throwaway_options(file_holding(data, size))};
    machine_options_add_tool(&settings.run.machine, &cfi_tool, NULL);
    command_scan(&settings);
    settings.run.machine.function = "descend";
    settings.run.cpu = cpu_model_named("arm926");
    command_scan(&settings);
}

void fuzz_diff(const uint8_t *data, size_t size)
{
    char *operands[] = {"../guests/object", (char *)file_holding(data, size), NULL};
    command_diff(&(Settings){.operands = operands, .operand_count = 2});
}
