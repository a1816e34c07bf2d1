/* csnd:SND, the older sound hardware. Programs set its registers through a list of commands. */
#include "hle/horizon/services/csnd.h"

#include "core/tools/heap/devices.h"
#include "hle/horizon/audio/csnd_channel.h"
#include "hle/horizon/audio/speakers.h"
#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/video/data_cache.h"

enum {
    CHANNEL_COUNT = 32,
    FIRST_FREE_CHANNEL = 8, /* the ones before belong to the DSP */
    CHANNEL_INFO_SIZE = 12,
    MAX_BLOCK_SIZE = 1 << 20,
    END_OF_LIST = 0xffff,
    REGISTER_INTERPOLATE = 1 << 6,
    REGISTER_ENABLE = 1 << 14,
};

enum {
    SET_PLAYING_AND_RESET = 0x000,
    SET_PLAYING = 0x001,
    SET_ENCODING = 0x002,
    SET_REPEATED_BLOCK = 0x003,
    SET_LOOPING = 0x004,
    SET_INTERPOLATION = 0x006,
    SET_DUTY = 0x007,
    SET_PERIOD = 0x008,
    SET_VOLUMES = 0x009,
    SET_FIRST_BLOCK = 0x00a,
    SET_FIRST_ADPCM = 0x00b,
    SET_REPEATED_ADPCM = 0x00c,
    SET_ADPCM_RELOAD = 0x00d,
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

typedef struct Csnd {
    MemoryBlock *block;
    uint32_t info_offset;
    uint64_t played; /* the number of the first sample that the channels have yet to play */
    CsndChannel channels[CHANNEL_COUNT];
} Csnd;

void csnd_catch_up(Horizon *h)
{
    Csnd *csnd = h->csnd;
    if (!csnd)
        return;
    uint64_t now = speakers_now(h);
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        csnd_channel_play(h, &csnd->channels[i], csnd->played, now - csnd->played);
    csnd->played = now;
}

static void set_playing(CsndChannel *channel, bool playing)
{
    if (playing)
        csnd_channel_start(channel);
    else
        channel->playing = false;
}

static void update_info(Horizon *h)
{
    const Csnd *csnd = h->csnd;
    for (uint32_t i = FIRST_FREE_CHANNEL; i < CHANNEL_COUNT; i++) {
        uint8_t active = csnd->channels[i].playing && !csnd->channels[i].paused;
        block_write(h, csnd->block,
                    csnd->info_offset + (i - FIRST_FREE_CHANNEL) * CHANNEL_INFO_SIZE, &active,
                    sizeof active);
    }
}

static void set_volumes(CsndChannel *channel, uint32_t both)
{
    channel->volumes[0] = (uint16_t)both;
    channel->volumes[1] = (uint16_t)(both >> 16);
}

static void set_registers(CsndChannel *channel, const SoundCommand *command)
{
    const uint32_t *words = command->words;
    channel->format = command->id == SET_REGISTERS ? words[0] >> 12 & 3 : FORMAT_TONE;
    channel->is_noise = command->id == SET_NOISE_REGISTERS;
    channel->interpolates = words[0] & REGISTER_INTERPOLATE;
    channel->loop_mode = words[0] >> 10 & 3;
    channel->period = words[0] >> 16;
    set_volumes(channel, words[1]);
    channel->duty = command->id == SET_TONE_REGISTERS ? words[3] & 7 : channel->duty;
    channel->first.address = words[3];
    channel->repeated.address = words[4];
    channel->size = words[5];
    set_playing(channel, words[0] & REGISTER_ENABLE);
}

/* The commands left out are for capturing sound, and asking for a capture unit gives a warning. */
static void apply(Horizon *h, const SoundCommand *command)
{
    const uint32_t *words = command->words;
    CsndChannel *channel = &h->csnd->channels[words[0] % CHANNEL_COUNT];
    bool is_first = command->id == SET_FIRST_BLOCK || command->id == SET_FIRST_ADPCM;
    SoundBlock *block = is_first ? &channel->first : &channel->repeated;
    bool was_playing = channel->playing;
    switch (command->id) {
    case SET_PLAYING_AND_RESET:
        set_playing(channel, words[1]);
        break;
    case SET_PLAYING:
        if (words[1] && !channel->playing)
            csnd_channel_start(channel);
        channel->paused = !words[1];
        break;
    case SET_ENCODING:
        channel->format = words[1] & 3;
        break;
    case SET_LOOPING:
        channel->loop_mode = words[1] & 3;
        break;
    case SET_INTERPOLATION:
        channel->interpolates = words[1];
        break;
    case SET_DUTY:
        channel->duty = words[1] & 7;
        break;
    case SET_PERIOD:
        channel->period = words[1] & 0xffff;
        break;
    case SET_VOLUMES:
        set_volumes(channel, words[1]);
        break;
    case SET_FIRST_BLOCK:
    case SET_REPEATED_BLOCK:
        block->address = words[1];
        channel->size = words[2];
        break;
    case SET_FIRST_ADPCM:
    case SET_REPEATED_ADPCM:
        block->adpcm = (AdpcmState){.last = (int16_t)words[1], .step_index = words[2] & 0x7f};
        break;
    case SET_ADPCM_RELOAD:
        channel->reloads_adpcm = words[1];
        break;
    case SET_REGISTERS:
    case SET_TONE_REGISTERS:
    case SET_NOISE_REGISTERS:
        set_registers(channel, command);
        break;
    case UPDATE_INFO:
        update_info(h);
        break;
    default:
        break;
    }
    if (channel->playing && (!was_playing || command->id == SET_REGISTERS) &&
        channel->format != FORMAT_TONE) {
        const uint32_t buffer = virtual_address(channel->address);
        data_cache_check_without_origin(h, "CSND reads the sound buffer", buffer, channel->size);
        heap_note_device_read(h->machine, "CSND", buffer, channel->size);
    }
}

static Result execute(Horizon *h, IpcRequest *request)
{
    csnd_catch_up(h);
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
                   .info_offset = (uint32_t)request->in[2].number,
                   .played = speakers_now(h)};
    request->out[0].object = mutex_create(h);
    request->out[1].object = object_retain(csnd->block);
    return RESULT_OK;
}

static Result stop_all(Horizon *h, IpcRequest *request)
{
    (void)request;
    csnd_catch_up(h);
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        set_playing(&STATE(h, csnd)->channels[i], false);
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
    COMMAND(0x09, FlushDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x0a, StoreDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x0b, InvalidateDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x0c, Reset, stop_all, IN(), OUT()),
};

const Service csnd_service = {"csnd:SND", COMMANDS(commands)};
