#include "core/base/printable.h"

#include <criterion/criterion.h>
#include <jansson.h>
#include <stdlib.h>

Test(printable, keeps_text_and_escapes_the_rest)
{
    static const char *const cases[][2] = {
        {"gr\xc3\xbc\xc3\x9f \xe2\x82\xac<&>", "gr\xc3\xbc\xc3\x9f \xe2\x82\xac<&>"},
        {"\033[2J\n\x7f", "\\x1b[2J\\x0a\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* a terminal's CSI */
        {"\xe2\x80\xae", "\\xe2\\x80\\xae"}, /* right-to-left override */
        {"\xef\xbf\xbe", "\\xef\\xbf\\xbe"}, /* not allowed in XML */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"cut \xe2\x82", "cut \\xe2\\x82"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char *safe = printable(cases[i][0]);
        cr_assert_str_eq(safe, cases[i][1]);
        free(safe);
    }
}

Test(printable, any_bytes_become_valid_utf8)
{
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[8] = "";
        for (size_t i = 0; i + 1 < sizeof bytes; i++)
            bytes[i] = (char)(0x70 + rand_r(&seed) % 0x90);
        char *safe = printable(bytes);
        json_t *string = json_string(safe);
        cr_assert_not_null(string);
        json_decref(string);
        free(safe);
    }
}
