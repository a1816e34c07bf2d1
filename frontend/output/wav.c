/* Writes a WAV file's header and samples. */
#include "frontend/output/wav.h"

#include "frontend/output/streamed_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    PAIR_SIZE = 2 * sizeof(int16_t)
};

typedef struct WavHeader {
    char riff[4];
    uint32_t riff_size;
    char wave_and_format[8];
    uint32_t format_size;
    uint16_t encoding, channels;
    uint32_t rate, bytes_per_second;
    uint16_t pair_size, bits;
    char data[4];
    uint32_t data_size;
} WavHeader;

/* Nine hours. It also stands for "unknown", in a pipe or in the file of a run that was killed. */
static const uint32_t largest_size = (UINT32_MAX - sizeof(WavHeader)) / PAIR_SIZE * PAIR_SIZE;

static WavHeader header_for(uint32_t rate, uint32_t size)
{
    return (WavHeader){{'R', 'I', 'F', 'F'},
                       size + sizeof(WavHeader) - 8,
                       {'W', 'A', 'V', 'E', 'f', 'm', 't', ' '},
                       .format_size = 16,
                       .encoding = 1,
                       .channels = 2,
                       .rate = rate,
                       .bytes_per_second = rate * PAIR_SIZE,
                       .pair_size = PAIR_SIZE,
                       .bits = 16,
                       .data = {'d', 'a', 't', 'a'},
                       .data_size = size};
}

bool wav_open(WavWriter *writer, OutputFile *output, uint32_t rate, Failure *failure)
{
    if (!streamed_file_open(output, failure))
        return false;
    WavHeader header = header_for(rate, largest_size);
    *writer = (WavWriter){output, rate, 0, streamed_file_write(output->fd, &header, sizeof header)};
    return true;
}

void wav_write(WavWriter *writer, const int16_t *samples, size_t count)
{
    size_t size = min_u64(count * PAIR_SIZE, largest_size - writer->size);
    if (!writer->output || writer->error)
        return;
    writer->error = streamed_file_write(writer->output->fd, samples, size);
    writer->size += writer->error ? 0 : size;
}

bool wav_close(WavWriter *writer, Failure *failure)
{
    if (!writer->output)
        return true;
    int fd = writer->output->fd;
    WavHeader header = header_for(writer->rate, (uint32_t)writer->size);
    if (lseek(fd, 0, SEEK_CUR) > 0 &&
        (fcntl(fd, F_SETFL, 0) != 0 || pwrite(fd, &header, sizeof header, 0) < 0) && !writer->error)
        writer->error = errno;
    return streamed_file_end(writer->output, writer->error, failure);
}
