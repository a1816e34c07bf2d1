#include "frontend/cli/numbers.h"

#include <criterion/criterion.h>

Test(numbers, sizes)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"0", 0},         {"010", 10},     {"0x1B", 27},
                {"0X10k", 16384}, {"2M", 2 << 20}, {"1 gib", 1 << 30}};
    static const char *const bad[] = {
        "", "K", "-1", "+1", "1.5K", "0x", "1T", "32,768", "18446744073709551616", "17179869184G"};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        cr_assert(parse_size(good[i].text, &bytes) && bytes == good[i].bytes, "%s", good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_assert_not(parse_size(bad[i], &bytes), "%s", bad[i]);
}

Test(numbers, seconds)
{
    uint64_t nanoseconds = 0;
    cr_assert(parse_seconds(".5", &nanoseconds) && nanoseconds == 500000000);
    cr_assert(parse_seconds("2m", &nanoseconds) && nanoseconds == 120000000000);
    cr_assert(parse_seconds("250ms", &nanoseconds) && nanoseconds == 250000000);
    static const char *const bad[] = {"", ".", "0", "-1", "inf", "1e99", "0,5", "3 days"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_assert_not(parse_seconds(bad[i], &nanoseconds), "%s", bad[i]);
}
