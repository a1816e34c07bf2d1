/*
 * Collects the text that citro2d draws. citro2d turns a string into glyphs in a buffer, and draws
 * those later, or never. So the string is kept under its place in the buffer, and passed on only
 * when that place is drawn.
 */
#include "hle/horizon/script/drawn_text.h"

#include <string.h>

enum {
    MAX_TEXT_SIZE = 8192,
    SLOTS = 1 << 14,
    PROBES = 8,
    GLYPH_COUNT_OFFSET = 8, /* in a C2D_TextBuf */
};

/* The start of a C2D_Text. */
typedef struct GuestText {
    uint32_t buffer, first_glyph, end_glyph, width, lines;
} GuestText;

/* The string is the argument after the buffer. */
static const struct {
    const char *name;
    unsigned buffer_argument;
} parsers[] = {{"C2D_TextParse", 1},
               {"C2D_TextParseLine", 1},
               {"C2D_TextFontParse", 2},
               {"C2D_TextFontParseLine", 2}};

typedef struct Parsed {
    uint64_t place; /* the buffer and the first glyph */
    char *text;
} Parsed;

typedef struct DrawnText {
    TextListener *listener;
    uint32_t parsers[COUNT_OF(parsers)], draw;
    Parsed parsed[SLOTS];
} DrawnText;

static uint32_t break_at(Horizon *h, const char *name)
{
    Symbol symbol;
    if (!symbols_find(h->machine->symbols, name, &symbol))
        return 0;
    machine_add_breakpoint(h->machine, symbol.address);
    return (uint32_t)symbol.address;
}

void drawn_text_listen(Horizon *h, TextListener *listener)
{
    uint32_t draw = break_at(h, "C2D_DrawText");
    if (!draw)
        return;
    DrawnText *drawn = STATE(h, drawn_text);
    drawn->listener = listener;
    drawn->draw = draw;
    for (size_t i = 0; i < COUNT_OF(parsers); i++)
        drawn->parsers[i] = break_at(h, parsers[i].name);
}

/* The place's own slot, or else one that it can take. */
static Parsed *slot_for(DrawnText *drawn, uint64_t place)
{
    Parsed *slot = NULL;
    for (uint64_t i = 0; i < PROBES && (!slot || (slot->text && slot->place != place)); i++)
        slot = &drawn->parsed[((place * 0x9e3779b97f4a7c15 >> 32) + i) % SLOTS];
    return slot;
}

static void note_parse(Horizon *h, uint32_t buffer, uint32_t string)
{
    char text[MAX_TEXT_SIZE + 1] = "";
    ssize_t length = mem_read_string(h->memory, string, text, MAX_TEXT_SIZE);
    (void)length; /* what fits of a longer one will do */
    uint64_t place = join_words(buffer, device_word(h, buffer + GLYPH_COUNT_OFFSET));
    Parsed *slot = slot_for(h->drawn_text, place);
    arena_free(h->arena, slot->text);
    *slot = (Parsed){place, arena_string(h->arena, text)};
}

static void note_draw(Horizon *h, uint32_t address)
{
    GuestText drawn;
    device_read(h, address, &drawn, sizeof drawn);
    uint64_t place = join_words(drawn.buffer, drawn.first_glyph);
    const Parsed *slot = slot_for(h->drawn_text, place);
    if (!slot->text || slot->place != place || drawn.first_glyph == drawn.end_glyph)
        return;
    const char *end = strchrnul(slot->text, '\n');
    for (uint32_t line = 1; line < drawn.lines && *end; line++)
        end = strchrnul(end + 1, '\n');
    h->drawn_text->listener(h, slot->text, (size_t)(end - slot->text));
}

void drawn_text_breakpoint(Horizon *h, const Thread *thread, uint32_t address)
{
    const uint64_t *r = thread_registers(thread)->r;
    if (!h->drawn_text)
        return;
    if (address == h->drawn_text->draw)
        note_draw(h, (uint32_t)r[0]);
    for (size_t i = 0; i < COUNT_OF(parsers); i++) {
        if (address == h->drawn_text->parsers[i])
            note_parse(h, (uint32_t)r[parsers[i].buffer_argument],
                       (uint32_t)r[parsers[i].buffer_argument + 1]);
    }
}
