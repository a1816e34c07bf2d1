#include "core/explain/diagnose/phrase.h"

#include <criterion/criterion.h>

#define LONG "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"

Test(phrase, long_names_lose_their_innermost_brackets)
{
    static const char *const cases[][2] = {
        {"game::Inventory<int>::take(int) const", "game::Inventory<int>::take(int) const"},
        {"f(std::vector<" LONG ">&)", "f(std::vector<...>&)"},
        {"std::map<int, " LONG ">::size() const", "std::map<...>::size() const"},
        {"operator<<(std::ostream&, " LONG " const&, int)", "operator<<(...)"},
        {"<alloc::vec::Vec<" LONG "> as core::ops::Drop>::drop",
         "<alloc::vec::Vec<...> as core::ops::Drop>::drop"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Phrase name = phrase_name(cases[i][0]);
        cr_assert_str_eq(name.text, cases[i][1]);
    }
}
