/* Follows the console's escape sequences to tell where lines end. */
#include "hle/horizon/output/console.h"

enum {
    ESCAPE = 0x1b,
    DELETE = 0x7f,
    MAX_ARGUMENT = 9999
};

/* These return the character to write, or 0 for none. */

static char end_line(Console *console)
{
    bool was_open = console->line_open;
    console->line_open = false;
    return was_open ? '\n' : 0;
}

static char move_to(Console *console, unsigned row, unsigned column)
{
    bool along_line = row == console->row && column >= console->column;
    bool leaves_gap = column > console->column;
    console->row = row;
    console->column = column;
    if (!along_line)
        return end_line(console);
    return leaves_gap && console->line_open ? ' ' : 0;
}

static char finish_sequence(Console *console, char command)
{
    unsigned first = console->arguments[0];
    unsigned steps = first ? first : 1;
    switch (command) {
    case 'H':
    case 'f':
        return move_to(console, first, console->arguments[1]);
    case 'A':
        return move_to(console, console->row - steps, console->column);
    case 'B':
        return move_to(console, console->row + steps, console->column);
    case 'C':
        return move_to(console, console->row, console->column + steps);
    case 'J':
        return first == 2 ? move_to(console, 0, 0) : 0;
    case 'D':
    case 'u':
        return end_line(console);
    default:
        return 0;
    }
}

static char take_sequence(Console *console, char c)
{
    if (c >= '@') {
        console->state = CONSOLE_TEXT;
        return finish_sequence(console, c);
    }
    if (c == ';') {
        console->argument_index++;
    } else if (c >= '0' && c <= '9' && console->argument_index < COUNT_OF(console->arguments)) {
        unsigned *argument = &console->arguments[console->argument_index];
        *argument = min_u64(*argument * 10 + (unsigned)(c - '0'), MAX_ARGUMENT);
    }
    return 0;
}

static char take(Console *console, char c)
{
    bool after_escape = console->state == CONSOLE_ESCAPE;
    bool is_control = (unsigned char)c < ' ' || c == DELETE;
    if (console->state == CONSOLE_SEQUENCE && !is_control && (unsigned char)c < DELETE)
        return take_sequence(console, c);
    console->state = c == ESCAPE ? CONSOLE_ESCAPE : CONSOLE_TEXT;
    if (after_escape && c == '[') {
        console->state = CONSOLE_SEQUENCE;
        console->arguments[0] = console->arguments[1] = console->argument_index = 0;
        return 0;
    }
    bool after_return = console->returned;
    console->returned = c == '\r' && (console->line_open || after_return);
    if (c == '\r')
        return move_to(console, console->row, 0);
    if (c == '\n') {
        move_to(console, console->row + 1, 0);
        return after_return ? 0 : '\n';
    }
    if (is_control && c != '\t')
        return 0;
    console->line_open = true;
    console->column++;
    return c;
}

size_t console_flatten(Console *console, const char *text, size_t size, char *plain)
{
    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        char c = take(console, text[i]);
        if (c)
            plain[length++] = c;
    }
    return length;
}
