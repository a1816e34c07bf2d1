/* Spells unwind rules and register columns for messages. */
#include "core/program/unwind/rules.h"

#include <inttypes.h>
#include <stdio.h>

RuleText column_text(Arch arch, unsigned column)
{
    RuleText out;
    const char *name = column == sp_column(arch)                                      ? "sp"
                       : column == arch_link_register(arch)                           ? "lr"
                       : column == (arch == ARCH_ARM ? COLUMN_ARM_PC : COLUMN_A64_PC) ? "pc"
                                                                                      : NULL;
    if (name)
        (void)snprintf(out.text, sizeof out.text, "%s", name);
    else if (column >= COLUMN_D8)
        (void)snprintf(out.text, sizeof out.text, "d%u", column - COLUMN_D8 + 8);
    else
        (void)snprintf(out.text, sizeof out.text, "%c%u", arch == ARCH_ARM ? 'r' : 'x', column);
    return out;
}

RuleText rule_text(Arch arch, const Rule *rule, unsigned column)
{
    RuleText out;
    switch (rule->kind) {
    case RULE_SAME:
        return column_text(arch, column);
    case RULE_UNDEFINED:
        return (RuleText){"undefined"};
    case RULE_AT_EXPRESSION:
        return (RuleText){"[expression]"};
    case RULE_IS_EXPRESSION:
        return (RuleText){"expression"};
    case RULE_AT_OFFSET:
        (void)snprintf(out.text, sizeof out.text, "[CFA%+" PRId64 "]", rule->offset);
        return out;
    default:
        break;
    }
    RuleText base =
        rule->kind == RULE_IS_OFFSET ? (RuleText){"CFA"} : column_text(arch, rule->column);
    if (!rule->offset)
        return base;
    (void)snprintf(out.text, sizeof out.text, "%.12s%+" PRId64, base.text, rule->offset);
    return out;
}
