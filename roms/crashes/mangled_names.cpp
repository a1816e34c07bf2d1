/* A crash under a C++ template method and Rust functions in both of its manglings. */
// rom: armhf arm64 -O1 -fno-inline

namespace game
{
template <typename Item> struct Inventory {
    Item *volatile items;
    Item take(int index) const
    {
        return items[index];
    }
};
} // namespace game

extern "C" int legacy_name() __asm__("_ZN5regex6parser5parse17h0123456789abcdefE");
extern "C" int v0_name() __asm__("_RNvNtCs1234_5regex7compile3run");

int legacy_name()
{
    return game::Inventory<int>{nullptr}.take(3) + 1;
}

int v0_name()
{
    return legacy_name() + 1;
}

int main()
{
    return v0_name() + 1;
}
