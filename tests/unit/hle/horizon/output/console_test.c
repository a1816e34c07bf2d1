#include "hle/horizon/output/console.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROOM = 256
};

static void flatten_in_pieces(const char *text, size_t piece, char plain[ROOM])
{
    Console console = {0};
    size_t length = 0;
    for (size_t at = 0, size = strlen(text); at < size; at += piece)
        length += console_flatten(&console, text + at, min_u64(piece, size - at), plain + length);
    plain[length] = '\0';
}

Test(console, makes_plain_lines)
{
    static const char *const cases[][2] = {
        {"a\n\nb\tc", "a\n\nb\tc"},
        {"\x1b[31;1mred\x1b[0m!", "red!"},
        {"\x1b[2;1Hone\x1b[3;1Htwo", "one\ntwo"},
        {"\x1b[2;1Hname\x1b[2;20Hvalue", "name value"},
        {"\x1b[2;1Hab\x1b[2;3Hc", "abc"},
        {"\x1b[1;1H1\x1b[1;1H2", "1\n2"},
        {"old\x1b[2Jnew\n\x1b[2Jnext", "old\nnew\nnext"},
        {"dos\r\n\r\n10%\r20%", "dos\n\n10%\n20%"},
        {"bell\a \x1b[99999999999999Ccaf\xc3\xa9", "bell  caf\xc3\xa9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char plain[ROOM];
        flatten_in_pieces(cases[i][0], ROOM, plain);
        cr_expect_str_eq(plain, cases[i][1]);
    }
}

Test(console, leaves_no_escape_however_the_text_is_split)
{
    static const char alphabet[] = "\x1b\x1b[[;12HJmCa\r\n";
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        char text[64] = {0};
        char whole[ROOM];
        char pieces[ROOM];
        for (size_t i = 0; i < sizeof text - 1; i++)
            text[i] = alphabet[(size_t)rand_r(&seed) % strlen(alphabet)];
        flatten_in_pieces(text, ROOM, whole);
        flatten_in_pieces(text, 1 + (size_t)round % 7, pieces);
        cr_assert_str_eq(pieces, whole);
        cr_assert_null(strpbrk(whole, "\x1b\r"));
    }
}
