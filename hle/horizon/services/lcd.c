/* gsp::Lcd, the backlights. */
#include "hle/horizon/services/services.h"

#define UNLIT "pictures show the pixels, however they are lit"

static const Command commands[] = {
    NO_EFFECT(0x0a, SetBrightnessRaw, IN(U32, U32), UNLIT),
    NO_EFFECT(0x0b, SetBrightness, IN(U32, U32), UNLIT),
    NO_EFFECT(0x0f, PowerOnAllBacklights, IN(), UNLIT),
    NO_EFFECT(0x10, PowerOffAllBacklights, IN(), UNLIT),
    NO_EFFECT(0x11, PowerOnBacklight, IN(U32), UNLIT),
    NO_EFFECT(0x12, PowerOffBacklight, IN(U32), UNLIT),
    NO_EFFECT(0x13, SetLedForceOff, IN(U32), "there is no LED"),
    ANSWER(0x14, GetVendors, IN(), OUT(U32), 0xcc),
    ANSWER(0x15, GetBrightness, IN(U32), OUT(U32), 142),
};

const Service lcd_service = {"gsp::Lcd", COMMANDS(commands)};
