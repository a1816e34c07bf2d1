/* Functions that take a buffer and a length, each with another way to need much stack. */
// rom: armel armhf arm64 3ds -fno-stack-protector
#include <alloca.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ENTRY __attribute__((noipa))

enum {
    MOST_LEVELS = 300,
    LONGEST_NAME = 5000,
    MOST_ITEMS = 400,
};

typedef const uint8_t *Text;

static volatile unsigned sink;

static ENTRY unsigned use(volatile void *frame)
{
    return frame != NULL;
}

/* Returns the end of a value such as `<a:(1)>`, or NULL. */
static ENTRY Text check_value(Text at, Text end, unsigned level)
{
    if (at < end && (*at == '1' || *at == '~'))
        return at + 1;
    const size_t opening = at < end && *at == '('                                         ? 1
                           : end - at > 2 && at[0] == '<' && at[1] == 'a' && at[2] == ':' ? 3
                                                                                          : 0;
    if (!opening || level == MOST_LEVELS || !(at = check_value(at + opening, end, level + 1)))
        return NULL;
    return at < end && *at == (opening == 1 ? ')' : '>') ? at + 1 : NULL;
}

static ENTRY unsigned print_tilde(void)
{
    volatile char digits[3000];
    return use(digits) + 1;
}

static unsigned print_value(Text at);

static ENTRY unsigned print_member(Text at)
{
    volatile char key[100];
    return use(key) + print_value(at + strlen("<a:")) + key[0];
}

static ENTRY unsigned print_value(Text at)
{
    volatile char line[64];
    use(line);
    sink = *at == '('   ? print_value(at + 1)
           : *at == '<' ? print_member(at)
           : *at == '~' ? print_tilde()
                        : 0;
    return line[0];
}

/* Only a balanced input reaches the printer, whose members and tildes go deepest. */
ENTRY int check_and_print(Text text, size_t size)
{
    return check_value(text, text + size, 0) == text + size && print_value(text);
}

/* A box is "B", the length of its content in two bytes, and that content. */
static ENTRY unsigned read_box(Text at, size_t size, unsigned level)
{
    volatile char header[40];
    use(header);
    if (size >= 3 && at[0] == 'B' && (size_t)(at[1] << 8 | at[2]) == size - 3 &&
        level < MOST_LEVELS)
        sink = read_box(at + 3, size - 3, level + 1);
    return header[0];
}

ENTRY int read_boxes(Text text, size_t size)
{
    return (int)read_box(text, size, 0);
}

ENTRY int copy_name(Text text, size_t size)
{
    size_t length = 0;
    while (length < size && text[length] >= 'a' && text[length] <= 'z')
        length++;
    return length <= LONGEST_NAME && size && text[size - 1] == ';' && use(alloca(4 * length));
}

/* Each alloca has a fixed size, but there is no end to them. */
ENTRY int list_items(Text text, size_t size)
{
    unsigned sum = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == ',')
            sum += use(alloca(64));
    }
    return (int)sum;
}

static ENTRY void quicksort(uint8_t *items, size_t count)
{
    size_t low = 0;
    for (size_t i = 0; i < count; i++) {
        const uint8_t item = items[i];
        if (item <= items[count - 1]) {
            items[i] = items[low];
            items[low++] = item;
        }
    }
    if (count > 1) {
        quicksort(items, low - 1);
        quicksort(items + low, count - low);
    }
    sink++;
}

ENTRY int sort_bytes(Text text, size_t size)
{
    static uint8_t items[MOST_ITEMS];
    if (size <= MOST_ITEMS)
        quicksort(memcpy(items, text, size), size);
    return 0;
}

/* Nothing limits this one. */
ENTRY int skip_signs(Text text, size_t size)
{
    volatile char state[200];
    use(state);
    return size && *text == '-' && skip_signs(text + 1, size - 1) + state[0];
}

static ENTRY unsigned small_chunk(void)
{
    volatile char bytes[500];
    return use(bytes) + 1;
}

static ENTRY unsigned rare_chunk(void)
{
    volatile char bytes[9000];
    return use(bytes) + 1;
}

static unsigned (*volatile chunk_reader)(void) = small_chunk;

/* No input reaches its largest frame. */
ENTRY int read_chunk(Text text, size_t size)
{
    const unsigned value = size && *text == 'c' ? chunk_reader() : 0;
    return (int)(value + (sink == UINT32_MAX ? rare_chunk() : 0));
}

/* Nor this one's recursion. */
ENTRY int read_rare_signs(Text text, size_t size)
{
    return sink == UINT32_MAX && skip_signs(text, size);
}

/* After "w" it writes past a block, after "r" it reads past the input, and after "0" it crashes. */
ENTRY int LLVMFuzzerTestOneInput(Text text, size_t size)
{
    volatile char *block = malloc(10);
    for (size_t i = 0; i + 1 < size; i++) {
        if (text[i] == '!' && text[i + 1] == 'w')
            block[10 + use(NULL)] = 1;
        if (text[i] == '!' && text[i + 1] == 'r')
            sink = text[i + 2];
        if (text[i] == '!' && text[i + 1] == '0')
            sink = *(volatile char *)(uintptr_t)use(NULL);
    }
    free((void *)block);
    return 0;
}

int main(void)
{
    static int (*const entries[])(Text, size_t) = {
        check_and_print, read_boxes,      copy_name,
        list_items,      sort_bytes,      skip_signs,
        read_chunk,      read_rare_signs, LLVMFuzzerTestOneInput};
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        entries[i]((Text) "", 0);
    return 3;
}
