/* Makes three events and keeps only the last one's handle. With an argument it closes the others.
 */
#include "roms/3ds/runtime/ctr.h"

#include <stdlib.h>

static volatile Handle event;
static void *volatile block;

static __attribute__((noipa)) void replace_event(int closes)
{
    if (closes && event)
        SVC(SVC_CLOSE_HANDLE, event);
    event = SVC_VALUE(SVC_CREATE_EVENT, 0, RESET_ONESHOT);
}

int main(int argc, char **argv)
{
    (void)argv;
    block = malloc(1);
    for (volatile int i = 0; i < 3; i++)
        replace_event(argc > 1);
    return 0;
}
