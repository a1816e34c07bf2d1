#include "core/arch/models.h"

#include <criterion/criterion.h>

Test(models, names_ignore_letter_case)
{
    cr_assert_not_null(cpu_model_named("cortex-a7"));
    cr_assert_eq(cpu_model_named("Cortex-A7"), cpu_model_named("cortex-a7"));
    cr_assert_null(cpu_model_named("cortex-a"));
}

Test(models, the_oldest_core_with_a_feature_is_chosen)
{
    cr_assert_eq(cpu_model_oldest_with(FEATURE_BIT(FEATURE_V5TE)), cpu_model_named("arm926"));
    cr_assert_eq(cpu_model_oldest_with(FEATURE_BIT(FEATURE_NEON)), cpu_model_named("cortex-a8"));
    cr_assert_eq(cpu_model_oldest_with(FEATURE_BIT(FEATURE_LSE)), cpu_model_named("cortex-a76"));
}
