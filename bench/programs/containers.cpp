// The C++ library's trees, hash tables, vectors and strings.
// rom dynamic: native dynamic
#include "bench.h"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

int main()
{
    uint32_t checksum = 0;
    for (int round = 0; round < 30; round++) {
        std::map<std::string, uint32_t> counts;
        std::unordered_map<uint32_t, std::vector<std::string>> by_count;
        for (int i = 0; i < 20000; i++)
            counts["key" + std::to_string(next_random() % 8000)]++;
        for (const auto &[key, count] : counts)
            by_count[count].push_back(key);
        for (uint32_t count = 1; count < 8; count++) {
            auto &keys = by_count[count];
            std::sort(keys.rbegin(), keys.rend());
            for (const auto &key : keys)
                checksum = fold(checksum, key.back());
        }
    }
    return finish(checksum);
}
