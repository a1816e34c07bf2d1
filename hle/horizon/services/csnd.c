/* csnd:SND, the older sound hardware. Its channels keep time and make no sound. */
#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/services.h"

enum {
    CHANNEL_COUNT = 32,
    FIRST_FREE_CHANNEL = 8, /* the ones before belong to the DSP */
    CHANNEL_INFO_SIZE = 12,
    MAX_BLOCK_SIZE = 1 << 20,
    END_OF_LIST = 0xffff,
    TICKS_PER_PERIOD = 4, /* a channel's period counts these */
    LOOP_ONCE = 2,
    ENCODING_TONE = 3,
    REGISTER_ENABLE = 1 << 14,
};

enum {
    SET_PLAYING_AND_RESET = 0x000,
    SET_PLAYING = 0x001,
    SET_ENCODING = 0x002,
    SET_LOOPING = 0x004,
    SET_PERIOD = 0x008,
    SET_FIRST_BLOCK = 0x00a,
    SET_REGISTERS = 0x00e,
    SET_TONE_REGISTERS = 0x00f,
    SET_NOISE_REGISTERS = 0x010,
    UPDATE_INFO = 0x300,
};

typedef struct SoundCommand {
    uint16_t next, id;
    uint8_t done, unused[3];
    uint32_t words[6];
} SoundCommand;

typedef struct SoundChannel {
    uint32_t encoding, looping, period, size;
    uint64_t end_tick;
    uint64_t paused_tick; /* 0 unless it was paused while it played */
} SoundChannel;

typedef struct Csnd {
    MemoryBlock *block;
    uint32_t info_offset;
    SoundChannel channels[CHANNEL_COUNT];
} Csnd;

static void set_playing(Horizon *h, SoundChannel *channel, bool playing)
{
    static const unsigned bits_per_sample[] = {8, 16, 4};
    channel->paused_tick = 0;
    if (!playing)
        channel->end_tick = 0;
    else if (channel->looping != LOOP_ONCE || channel->encoding == ENCODING_TONE)
        channel->end_tick = UINT64_MAX;
    else
        channel->end_tick = now_ticks(h) + (uint64_t)channel->size * 8 /
                                               bits_per_sample[channel->encoding] *
                                               channel->period * TICKS_PER_PERIOD;
}

static bool is_playing(const Horizon *h, const SoundChannel *channel)
{
    return !channel->paused_tick && now_ticks(h) < channel->end_tick;
}

static void set_paused(Horizon *h, SoundChannel *channel, bool paused)
{
    if (paused) {
        if (is_playing(h, channel))
            channel->paused_tick = now_ticks(h);
    } else if (channel->paused_tick) {
        if (channel->end_tick != UINT64_MAX)
            channel->end_tick += now_ticks(h) - channel->paused_tick;
        channel->paused_tick = 0;
    } else if (!is_playing(h, channel)) {
        set_playing(h, channel, true);
    }
}

static void update_info(Horizon *h)
{
    const Csnd *csnd = h->csnd;
    for (uint32_t i = FIRST_FREE_CHANNEL; i < CHANNEL_COUNT; i++) {
        uint8_t active = is_playing(h, &csnd->channels[i]);
        block_write(h, csnd->block,
                    csnd->info_offset + (i - FIRST_FREE_CHANNEL) * CHANNEL_INFO_SIZE, &active,
                    sizeof active);
    }
}

/* The commands left out change only how a channel sounds. */
static void apply(Horizon *h, const SoundCommand *command)
{
    const uint32_t *words = command->words;
    SoundChannel *channel = &h->csnd->channels[words[0] % CHANNEL_COUNT];
    switch (command->id) {
    case SET_PLAYING_AND_RESET:
        set_playing(h, channel, words[1]);
        break;
    case SET_PLAYING:
        set_paused(h, channel, !words[1]);
        break;
    case SET_ENCODING:
        channel->encoding = words[1] & 3;
        break;
    case SET_LOOPING:
        channel->looping = words[1] & 3;
        break;
    case SET_PERIOD:
        channel->period = words[1] & 0xffff;
        break;
    case SET_FIRST_BLOCK:
        channel->size = words[2];
        break;
    case SET_REGISTERS:
    case SET_TONE_REGISTERS:
    case SET_NOISE_REGISTERS:
        *channel = (SoundChannel){command->id == SET_REGISTERS ? words[0] >> 12 & 3 : ENCODING_TONE,
                                  words[0] >> 10 & 3, words[0] >> 16, .size = words[5]};
        set_playing(h, channel, words[0] & REGISTER_ENABLE);
        break;
    case UPDATE_INFO:
        update_info(h);
        break;
    default:
        break;
    }
}

static Result execute(Horizon *h, IpcRequest *request)
{
    const MemoryBlock *block = STATE(h, csnd)->block;
    uint32_t first = (uint32_t)request->in[0].number;
    if (!block || !block->address)
        return RESULT_BAD_ADDRESS_STATE;
    SoundCommand command = {.next = (uint16_t)first};
    for (size_t left = END_OF_LIST / sizeof command; left > 0 && command.next != END_OF_LIST;
         left--) {
        block_read(h, block, command.next, &command, sizeof command);
        apply(h, &command);
    }
    block_write(h, block, first + offsetof(SoundCommand, done), &(uint8_t){true}, 1);
    return RESULT_OK;
}

static Result initialize(Horizon *h, IpcRequest *request)
{
    Csnd *csnd = STATE(h, csnd);
    if (request->in[0].number == 0 || request->in[0].number > MAX_BLOCK_SIZE)
        return RESULT_OUT_OF_RANGE;
    object_release(h, csnd->block);
    *csnd = (Csnd){.block = block_create(h, (uint32_t)request->in[0].number, "sound commands"),
                   .info_offset = (uint32_t)request->in[2].number};
    request->out[0].object = mutex_create(h);
    request->out[1].object = object_retain(csnd->block);
    return RESULT_OK;
}

static Result stop_all(Horizon *h, IpcRequest *request)
{
    (void)request;
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        set_playing(h, &STATE(h, csnd)->channels[i], false);
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x01, Initialize, initialize, IN(U32, U32, U32, U32, U32), OUT(HANDLE, HANDLE)),
    COMMAND(0x02, Shutdown, stop_all, IN(), OUT()),
    COMMAND(0x03, ExecuteCommands, execute, IN(U32), OUT()),
    ANSWER(0x05, AcquireSoundChannels, IN(), OUT(U32), UINT32_MAX << FIRST_FREE_CHANNEL),
    COMMAND(0x06, ReleaseSoundChannels, stop_all, IN(), OUT()),
    STUB(0x07, AcquireCapUnit, IN(), OUT(U32), "no sound is captured"),
    NO_EFFECT(0x08, ReleaseCapUnit, IN(U32), "no other program wants it"),
    NO_EFFECT(0x09, FlushDataCache, IN(U32, U32, HANDLE), "there is no cache"),
    NO_EFFECT(0x0a, StoreDataCache, IN(U32, U32, HANDLE), "there is no cache"),
    NO_EFFECT(0x0b, InvalidateDataCache, IN(U32, U32, HANDLE), "there is no cache"),
    COMMAND(0x0c, Reset, stop_all, IN(), OUT()),
};

const Service csnd_service = {"csnd:SND", COMMANDS(commands)};
