/* Keeps the signs of progress that the watchdog reads. */
#include "hle/horizon/progress.h"

void progress_note_polling(Horizon *h, Awaited awaited)
{
    if (awaited > STATE(h, progress)->polled)
        h->progress->polled = awaited;
}

void progress_note_output(Horizon *h, uint64_t hash)
{
    Progress *progress = STATE(h, progress);
    uint64_t *slot = &progress->recent_output[hash % COUNT_OF(progress->recent_output)];
    if (*slot != hash)
        progress->output_frame = h->frame;
    *slot = hash;
}
