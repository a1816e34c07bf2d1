#include "core/arch/classify.h"

#include <criterion/criterion.h>

Test(classify, adding_nothing_to_the_link_register_returns)
{
    cr_assert_eq(encoding_flow(ISA_ARM, 0xe28ef000, 0), FLOW_RETURN); /* add pc, lr, #0 */
    cr_assert_eq(encoding_flow(ISA_ARM, 0xe28ef004, 0), FLOW_JUMP);   /* add pc, lr, #4 */
    cr_assert_eq(encoding_flow(ISA_ARM, 0xe28bf000, 0), FLOW_JUMP);   /* add pc, r11, #0 */
}
