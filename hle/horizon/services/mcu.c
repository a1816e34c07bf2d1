/* mcu::HWC, the power controller. */
#include "hle/horizon/services/services.h"

enum {
    VOLTAGE = 210, /* 256ths of 5 V */
    CHARGE = 100,
    VOLUME = 63,
    DEGREES = 25,
    FIRST_SENSOR = 8
};

static Result read_registers(Horizon *h, IpcRequest *request)
{
    /* The 3D slider comes first, and the charge has a fraction. */
    static const uint8_t sensors[] = {0, VOLUME, DEGREES, CHARGE, 0, VOLTAGE};
    uint8_t first = (uint8_t)request->in[0].number;
    const Value *buffer = &request->in[2];
    if (first < FIRST_SENSOR || first - FIRST_SENSOR + buffer->size > sizeof sensors) {
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "reading %u bytes from mcu register 0x%02x is not implemented",
                               buffer->size, first);
        return RESULT_NOT_IMPLEMENTED;
    }
    buffer_write(h, buffer, &sensors[first - FIRST_SENSOR], buffer->size);
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x01, ReadRegister, read_registers, IN(U32, U32, BUFFER_W), OUT()),
    ANSWER(0x04, GetBatteryVoltage, IN(), OUT(U32), VOLTAGE),
    ANSWER(0x05, GetBatteryLevel, IN(), OUT(U32), CHARGE),
    NO_EFFECT(0x06, SetPowerLedState, IN(U32, U32), "there is no LED"),
    NO_EFFECT(0x07, SetWifiLedState, IN(), "there is no LED"),
    NO_EFFECT(0x0a, SetInfoLedPattern, IN(WORDS(25)), "there is no LED"),
    ANSWER(0x0b, GetSoundSliderLevel, IN(), OUT(U32), VOLUME),
    ANSWER(0x10, GetFwVerHigh, IN(), OUT(U32), 0x12),
    ANSWER(0x11, GetFwVerLow, IN(), OUT(U32), 0x25),
};

const Service mcu_service = {"mcu::HWC", COMMANDS(commands)};
