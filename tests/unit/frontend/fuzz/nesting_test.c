#include "frontend/fuzz/nesting.h"

#include "frontend/fuzz/pieces.h"

#include <criterion/criterion.h>

/* Every digit in the opening is a counter. */
static Nesting with_counters(const char *text, const size_t cuts[PART_COUNT - 1])
{
    const Bytes bytes = {(const uint8_t *)text, strlen(text)};
    Nesting nesting = {0};
    Field field;
    nesting_cut(&nesting, bytes, cuts);
    for (size_t at = cuts[0]; at < cuts[1]; at++) {
        if (field_read(bytes, at, FORMAT_DECIMAL, &field))
            nesting_add_field(&nesting, &field);
    }
    return nesting;
}

static void expect_text(const Nesting *nesting, size_t copies, const char *expected)
{
    uint8_t *text = NULL;
    nesting_write(nesting, copies, &text);
    arrput(text, 0);
    cr_expect_str_eq((const char *)text, expected);
    arrfree(text);
}

Test(nesting, a_counter_is_deleted_whole_or_not_at_all)
{
    Nesting nesting = with_counters("<10;[2]x>", (size_t[]){1, 7, 8, 8});
    nesting_replace(&nesting, PART_OPENING, 1, 2, (Bytes){0});
    expect_text(&nesting, 2, "<10;[2]11;[3]x>");
    nesting_replace(&nesting, PART_OPENING, 0, 3, (Bytes){0});
    expect_text(&nesting, 2, "<[2][3]x>");
    arrfree(nesting.text);
}

Test(nesting, rotating_keeps_the_text_and_its_counters)
{
    Nesting nesting = with_counters("[1][x]!.", (size_t[]){1, 4, 6, 7});
    expect_text(&nesting, 3, "[1][2][3][x]!!!.");
    nesting_rotate(&nesting, 2);
    cr_expect_arr_eq(nesting_part(&nesting, PART_OPENING).data, "[2]", 3);
    expect_text(&nesting, 2, "[1][2][3][x]!!!.");
    arrfree(nesting.text);
}
