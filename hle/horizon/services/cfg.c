/* cfg, the settings: a console from the USA, in English. */
#include "hle/horizon/services/services.h"

#include <string.h>

#define RESULT_NO_SUCH_SETTING 0xd8a103faU
#define RESULT_WRONG_SIZE 0xd90103ecU

enum {
    REGION_USA = 1,
    MODEL_SETTING = 0x000f0004,
    ENGLISH = 1,
    STEREO = 1,
    COUNTRY_USA = 49,
    CODE_USA = 'U' | 'S' << 8,
    NAME_SIZE = 0x80,
    NAMES_SIZE = 16 * NAME_SIZE, /* a place has a name for each language */
};

static const struct {
    uint32_t id, size;
    const void *start; /* the rest is zeros */
    uint32_t start_size;
} settings[] = {
/* clang-format off */
#define SETTING(id, size, Type, ...) \
    {id, size, (const Type[]){__VA_ARGS__}, sizeof(Type[]){__VA_ARGS__}}
    /* clang-format on */
    SETTING(0x00030001, 8, uint8_t, 0),    /* the clock's offset */
    SETTING(0x00050001, 2, uint8_t, 0, 5), /* power saving, and brightness */
    SETTING(0x00050005, 32, float, 62, 289, 76.8F, 46.08F, 10, 5, 55.58F, 21.57F), /* stereo */
    SETTING(0x00070001, 1, uint8_t, STEREO),
    SETTING(0x00090000, 8, uint32_t, DEVICE_ID),
    SETTING(0x00090001, 8, uint32_t, DEVICE_ID),
    SETTING(0x00090002, 4, uint16_t, (uint16_t)DEVICE_ID),
    SETTING(0x000a0000, 28, uint16_t, u"faultline"), /* the user's name */
    SETTING(0x000a0001, 2, uint8_t, 1, 1),           /* birthday */
    SETTING(0x000a0002, 1, uint8_t, ENGLISH),
    SETTING(0x000b0000, 4, uint8_t, 0, 0, 0, COUNTRY_USA),
    SETTING(0x000b0001, NAMES_SIZE, uint16_t, u"United States"),
    SETTING(0x000b0002, NAMES_SIZE, uint16_t, 0), /* the state, which is not set */
    SETTING(0x000b0003, 4, uint8_t, 0),           /* latitude and longitude */
    SETTING(0x000c0000, 192, uint8_t, 0),         /* parental controls */
    SETTING(0x000c0001, 20, uint8_t, 0),
    SETTING(0x000c0002, 512, uint8_t, 0),
    SETTING(0x000d0000, 4, uint8_t, 0x7f, 0x7f), /* the accepted agreement */
    SETTING(MODEL_SETTING, 4, uint8_t, 0),
    SETTING(0x00130000, 4, uint8_t, 0), /* debug mode */
};

/* 1 and 4 are the XL sizes of these two. */
static uint8_t model_number(const Horizon *h)
{
    return h->options->model == MODEL_NEW ? 2 : 0;
}

static Result get_model(Horizon *h, IpcRequest *request)
{
    request->out[0].number = model_number(h);
    return RESULT_OK;
}

static Result get_setting(Horizon *h, IpcRequest *request)
{
    uint32_t id = (uint32_t)request->in[1].number;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (settings[i].id != id)
            continue;
        uint8_t value[NAMES_SIZE] = {0};
        if (request->in[0].number != settings[i].size)
            return RESULT_WRONG_SIZE;
        size_t step = settings[i].size == NAMES_SIZE ? NAME_SIZE : sizeof value;
        for (size_t at = 0; at < sizeof value; at += step)
            memcpy(value + at, settings[i].start, settings[i].start_size);
        if (id == MODEL_SETTING)
            value[0] = model_number(h);
        buffer_write(h, &request->in[2], value, settings[i].size);
        return RESULT_OK;
    }
    findings_unimplemented(h->machine, request->caller->task->thread,
                           "the cfg setting 0x%08x is not implemented", id);
    return RESULT_NO_SUCH_SETTING;
}

static Result get_unique_hash(Horizon *h, IpcRequest *request)
{
    (void)h;
    request->out[0].number =
        join_words(request->in[0].number & 0xfffff, DEVICE_ID) * UINT64_C(0x9e3779b97f4a7c15);
    return RESULT_OK;
}

/* The console's own country is the only one known. */
static Result convert_country(Horizon *h, IpcRequest *request, uint16_t from, uint16_t to)
{
    request->out[0].number = to;
    if ((uint16_t)request->in[0].number == from)
        return RESULT_OK;
    findings_unimplemented(h->machine, request->caller->task->thread,
                           "cfg's table of countries is not implemented");
    return RESULT_NO_SUCH_SETTING;
}

static Result get_country_code(Horizon *h, IpcRequest *request)
{
    return convert_country(h, request, COUNTRY_USA, CODE_USA);
}

static Result get_country_id(Horizon *h, IpcRequest *request)
{
    return convert_country(h, request, CODE_USA, COUNTRY_USA);
}

static Result get_serial_number(Horizon *h, IpcRequest *request)
{
    static const char serial[15] = "CW00000000";
    buffer_write(h, &request->in[1], serial, sizeof serial);
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x001, GetConfigInfoBlk2, get_setting, IN(U32, U32, BUFFER_W), OUT()),
    ANSWER(0x002, SecureInfoGetRegion, IN(), OUT(U32), REGION_USA),
    COMMAND(0x003, GenHashConsoleUnique, get_unique_hash, IN(U32), OUT(U64)),
    ANSWER(0x004, GetRegionCanadaUSA, IN(), OUT(U32), true),
    COMMAND(0x005, GetSystemModel, get_model, IN(), OUT(U32)),
    ANSWER(0x006, GetModelNintendo2DS, IN(), OUT(U32), 1 /* which means no */),
    COMMAND(0x009, GetCountryCodeString, get_country_code, IN(U32), OUT(U32)),
    COMMAND(0x00a, GetCountryCodeID, get_country_id, IN(U32), OUT(U32)),
    COMMAND(0x00b, IsNFCSupported, check_new_3ds, IN(), OUT(U32)),
    COMMAND(0x401, GetConfigInfoBlk4, get_setting, IN(U32, U32, BUFFER_W), OUT()),
    ANSWER(0x405, GetLocalFriendCodeSeed, IN(), OUT(U64), FRIEND_CODE_SEED),
    ANSWER(0x406, SecureInfoGetRegion, IN(), OUT(U32), REGION_USA),
    COMMAND(0x408, SecureInfoGetSerialNumber, get_serial_number, IN(U32, BUFFER_W), OUT()),
    COMMAND(0x801, GetConfigInfoBlk8, get_setting, IN(U32, U32, BUFFER_W), OUT()),
};

const Service cfg_service = {"cfg", COMMANDS(commands)};
