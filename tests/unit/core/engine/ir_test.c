/* The IR's listing and its verifier. Only a host with a native generator has an IR. */
#ifdef __x86_64__

#include "core/engine/ir/build.h"
#include "core/engine/ir/inspect.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static Ref start_with_a_load(void)
{
    ir_reset();
    ir_add((Node){IR_INSTRUCTION, .imm = 0x1000});
    Ref base = ir_add((Node){IR_GET, 1, .size = 4});
    return ir_add((Node){IR_LOAD, .size = 4, .a = base, .imm = 8});
}

static const char *rule_broken_by_exit(void)
{
    ir_add((Node){IR_EXIT, EXIT_JUMP, .a = ir_constant(0x1004)});
    ir_find_liveness();
    return ir_verify().rule;
}

Test(ir, a_sound_block_passes_and_is_listed)
{
    ir_add((Node){IR_SET, 0, .size = 4, .a = start_with_a_load()});
    cr_assert_null(rule_broken_by_exit());
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    ir_print(stream);
    fclose(stream);
    cr_assert_str_eq(text, "0x1000:\n    v2 = get.32 #1\n    v3 = load.32 v2 [0x8]\n"
                           "    set #0 v3\n    exit #0 0x1004\n\n");
    free(text);
}

Test(ir, a_value_may_not_outlive_its_instruction)
{
    Ref value = start_with_a_load();
    ir_add((Node){IR_INSTRUCTION, .imm = 0x1002});
    ir_add((Node){IR_SET, 0, .size = 4, .a = value});
    cr_assert_not_null(strstr(rule_broken_by_exit(), "outlives"));
}

Test(ir, a_branch_needs_its_label)
{
    ir_add((Node){IR_BRANCH, .a = start_with_a_load(), .imm = 1});
    cr_assert_not_null(strstr(rule_broken_by_exit(), "every path"));
}

Test(ir, nothing_may_refuse_after_a_probe)
{
    Ref value = start_with_a_load();
    ir_add((Node){IR_ACCESSED, .a = value});
    ir_add((Node){IR_CHECK, .a = value, .imm = 3});
    cr_assert_not_null(strstr(rule_broken_by_exit(), "probe"));
}

#endif
