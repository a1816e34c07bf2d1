/* Computing in a copy of the process. */
#include "core/debug/workers.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <unistd.h>

static char *await_text(void *context)
{
    static char text[8];
    const int *ends = context;
    return read(ends[0], text, sizeof text - 1) > 0 ? text : NULL;
}

static void send_text(const void *context)
{
    const int *ends = context;
    cr_assert_eq(write(ends[1], "told", 4), 4);
}

Test(workers, a_slow_answer_is_announced_while_it_is_awaited)
{
    static const sig_atomic_t never;
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    char *text =
        worker_finish(worker_begin(await_text, ends), &never, &(DelayNotice){send_text, ends});
    cr_assert_str_eq(text, "told");
    free(text);
}
