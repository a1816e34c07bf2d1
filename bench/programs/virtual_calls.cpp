// Virtual calls over a random expression tree, and an exception now and then.
#include "bench.h"

#include <functional>
#include <memory>
#include <stdexcept>

struct Node {
    virtual ~Node() = default;
    virtual uint32_t evaluate(uint32_t input) const = 0;
};

static std::unique_ptr<Node> grow(int depth);

struct Leaf : Node {
    uint32_t value = next_random();

    uint32_t evaluate(uint32_t input) const override
    {
        if (((value + input) & 0xfff) == 0)
            throw std::range_error("unlucky");
        return value ^ input;
    }
};

template <typename Operation> struct Branch : Node {
    std::unique_ptr<Node> left, right;

    explicit Branch(int depth) : left(grow(depth)), right(grow(depth))
    {
    }

    uint32_t evaluate(uint32_t input) const override
    {
        return Operation()(left->evaluate(input), right->evaluate(input));
    }
};

static std::unique_ptr<Node> grow(int depth)
{
    if (depth == 0)
        return std::make_unique<Leaf>();
    switch (next_random() % 3) {
    case 0:
        return std::make_unique<Branch<std::plus<>>>(depth - 1);
    case 1:
        return std::make_unique<Branch<std::minus<>>>(depth - 1);
    default:
        return std::make_unique<Branch<std::bit_xor<>>>(depth - 1);
    }
}

int main()
{
    auto tree = grow(8);
    uint32_t checksum = 0;
    for (uint32_t input = 0; input < 50000; input++) {
        try {
            checksum = fold(checksum, tree->evaluate(input));
        } catch (const std::range_error &) {
            checksum++;
        }
    }
    return finish(checksum);
}
