/* mcu::HWC, the power controller. */
#include "hle/horizon/services/services.h"

static const Command commands[] = {
    ANSWER(0x04, GetBatteryVoltage, IN(), OUT(U32), 210 /* 256ths of 5 V */),
    ANSWER(0x05, GetBatteryLevel, IN(), OUT(U32), 100),
    NO_EFFECT(0x06, SetPowerLedState, IN(U32, U32), "there is no LED"),
    NO_EFFECT(0x07, SetWifiLedState, IN(), "there is no LED"),
    NO_EFFECT(0x0a, SetInfoLedPattern, IN(WORDS(25)), "there is no LED"),
    ANSWER(0x0b, GetSoundSliderLevel, IN(), OUT(U32), 63),
    ANSWER(0x10, GetFwVerHigh, IN(), OUT(U32), 0x12),
    ANSWER(0x11, GetFwVerLow, IN(), OUT(U32), 0x25),
};

const Service mcu_service = {"mcu::HWC", COMMANDS(commands)};
