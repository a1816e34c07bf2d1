/* Indirect jumps: a stack machine that follows Collatz sequences. */
// rom: armel armhf arm64 native 3ds
// rom armv6k: armel -march=armv6k -mfpu=vfp -mfloat-abi=softfp
#include "bench.h"

enum {
    PUSH,
    LOAD,
    STORE,
    ADD,
    MULTIPLY,
    AND,
    HALVE,
    LESS,
    JUMP,
    JUMP_IF,
    HALT
};
enum {
    START,
    VALUE,
    STEPS,
    VARIABLE_COUNT
};
enum {
    OUTER = 0,
    INNER = 2,
    EVEN = 13,
    COUNT = 16,
    LIMIT = 50000
};

typedef struct {
    uint8_t operation;
    uint32_t operand;
} Instruction;

/* clang-format off */
static const Instruction program[] = {
    /* OUTER */ {LOAD, START}, {STORE, VALUE},
    /* INNER */ {LOAD, VALUE}, {AND, 1}, {LESS, 1}, {JUMP_IF, EVEN},
                {LOAD, VALUE}, {PUSH, 3}, {MULTIPLY, 0}, {PUSH, 1}, {ADD, 0}, {STORE, VALUE},
                {JUMP, COUNT},
    /* EVEN */  {LOAD, VALUE}, {HALVE, 0}, {STORE, VALUE},
    /* COUNT */ {LOAD, STEPS}, {PUSH, 1}, {ADD, 0}, {STORE, STEPS},
                {LOAD, VALUE}, {LESS, 2}, {LESS, 1}, {JUMP_IF, INNER},
                {LOAD, START}, {PUSH, 1}, {ADD, 0}, {STORE, START},
                {LOAD, START}, {LESS, LIMIT}, {JUMP_IF, OUTER}, {HALT, 0},
};
/* clang-format on */

static uint32_t interpret(const Instruction *code)
{
    uint32_t variables[VARIABLE_COUNT] = {[START] = 1}, stack[8] = {0}, *top = stack + 1;
    for (const Instruction *next = code;;) {
        Instruction instruction = *next++;
        switch (instruction.operation) {
        case PUSH:
            *++top = instruction.operand;
            break;
        case LOAD:
            *++top = variables[instruction.operand];
            break;
        case STORE:
            variables[instruction.operand] = *top--;
            break;
        case ADD:
            top--;
            top[0] += top[1];
            break;
        case MULTIPLY:
            top--;
            top[0] *= top[1];
            break;
        case AND:
            *top &= instruction.operand;
            break;
        case HALVE:
            *top /= 2;
            break;
        case LESS:
            *top = *top < instruction.operand;
            break;
        case JUMP:
            next = code + instruction.operand;
            break;
        case JUMP_IF:
            if (*top--)
                next = code + instruction.operand;
            break;
        default:
            return variables[STEPS];
        }
    }
}

int main(void)
{
    return finish(interpret(program));
}
