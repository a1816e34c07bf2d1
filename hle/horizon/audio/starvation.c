/*
 * Detects a starved DSP. A voice was starved if, soon after it ran empty, it gets a buffer that it
 * has had before.
 */
#include "hle/horizon/audio/starvation.h"

#include <inttypes.h>
#include <zlib.h>

void warn_about_sound(Horizon *h, const char *help, const char *format, ...)
{
    Finding *finding = finding_create(FINDING_CONSOLE_LIMIT);
    va_list arguments;
    va_start(arguments, format);
    finding_vmessage(finding, format, arguments);
    va_end(arguments);
    finding_note(finding, "this first happened in frame %" PRIu64, h->frame);
    if (help)
        finding_help(finding, "%s", help);
    findings_add(h->machine, finding);
}

void stream_note_buffer(Horizon *h, StreamHistory *history, unsigned channel, uint32_t address,
                        uint32_t size)
{
    /* A longer silence is taken to be meant. */
    const uint64_t longest_gap_ns = 2 * SECOND_NS;
    uint8_t start[1024];
    size = min_u64(size, sizeof start);
    device_read(h, virtual_address(address), start, size);
    uint32_t checksum = (uint32_t)crc32_z(0, start, size);

    bool is_continued = false;
    for (unsigned i = 0; i < min_u64(history->count, COUNT_OF(history->recent)); i++) {
        /* A sound effect that is played again is one buffer, with the same samples as before. */
        is_continued |= history->recent[i].address == address &&
                        (history->queued_together > 1 || history->recent[i].checksum != checksum);
    }
    if (history->emptied_ns && is_continued && now_ns(h) - history->emptied_ns < longest_gap_ns)
        warn_about_sound(
            h, "queue more or longer buffers, or refill them from a thread of their own",
            "the program starves the DSP: channel %u ran out of samples, which leaves a "
            "gap in the sound",
            channel);
    history->queued_together = history->emptied_ns ? 1 : history->queued_together + 1;
    history->emptied_ns = 0;
    unsigned slot = history->count++ % COUNT_OF(history->recent);
    history->recent[slot].address = address;
    history->recent[slot].checksum = checksum;
}

void stream_note_empty(Horizon *h, StreamHistory *history)
{
    if (!history->emptied_ns)
        history->emptied_ns = now_ns(h);
}
