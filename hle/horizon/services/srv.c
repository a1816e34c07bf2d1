/* srv:, which connects a program to every other service. */
#include "hle/horizon/kernel/svc.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/services.h"

#include "hle/horizon/kernel/limits.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define RESULT_NO_SUCH_SERVICE 0xd0406401U
#define RESULT_NOT_LISTED 0xd8e06406U
#define RESULT_NO_SUCH_PORT 0xd8801bfaU

typedef struct Entry {
    const char *name;
    const Service *service;
} Entry;

static const Entry directory[] = {
    {"APT:A", &apt_service},     {"APT:S", &apt_service},    {"APT:U", &apt_service},
    {"ac:i", &ac_service},       {"ac:u", &ac_service},      {"am:app", &am_service},
    {"am:net", &am_service},     {"am:sys", &am_service},    {"am:u", &am_service},
    {"cfg:i", &cfg_service},     {"cfg:s", &cfg_service},    {"cfg:u", &cfg_service},
    {"cfg:nor", &nor_service},   {"ir:u", &iru_service},     {"mic:u", &mic_service},
    {"csnd:SND", &csnd_service}, {"dsp::DSP", &dsp_service}, {"fs:USER", &fs_service},
    {"gsp::Gpu", &gsp_service},  {"gsp::Lcd", &lcd_service}, {"hid:SPVR", &hid_service},
    {"hid:USER", &hid_service},  {"http:C", &http_service},  {"ir:rst", &irrst_service},
    {"mcu::HWC", &mcu_service},  {"ndm:u", &ndm_service},    {"nwm::EXT", &nwm_service},
    {"ps:ps", &ps_service},      {"ptm:gets", &ptm_service}, {"ptm:s", &ptm_service},
    {"ptm:sysm", &ptm_service},  {"ptm:u", &ptm_service},    {"soc:U", &soc_service},
    {"ssl:C", &ssl_service},     {"ns:s", &ns_service},
};

/* A console's other services, which programs often open and never use. Commands fail. */
/* clang-format off */
#define BARE(text) {.name = text}
/* clang-format on */
static const Service bare_services[] = {
    BARE("act:a"),    BARE("act:u"),    BARE("boss:M"),  BARE("boss:P"),   BARE("boss:U"),
    BARE("cam:c"),    BARE("cam:q"),    BARE("cam:s"),   BARE("cam:u"),    BARE("cdc:CHK"),
    BARE("cecd:ndm"), BARE("cecd:s"),   BARE("cecd:u"),  BARE("dlp:CLNT"), BARE("dlp:FKCL"),
    BARE("dlp:SRVR"), BARE("frd:a"),    BARE("frd:n"),   BARE("frd:u"),    BARE("fs:LDR"),
    BARE("fs:REG"),   BARE("hid:NFC"),  BARE("ir:USER"), BARE("ldr:ro"),   BARE("Loader"),
    BARE("news:s"),   BARE("news:u"),   BARE("nfc:m"),   BARE("nfc:u"),    BARE("nim:aoc"),
    BARE("nim:s"),    BARE("nim:u"),    BARE("ns:c"),    BARE("ns:p"),     BARE("nwm::INF"),
    BARE("nwm::SOC"), BARE("nwm::UDS"), BARE("pm:app"),  BARE("pm:dbg"),   BARE("ptm:play"),
    BARE("ptm:sets"), BARE("pxi:am9"),  BARE("pxi:dev"), BARE("soc:P"),    BARE("y2r:u"),
};

static const Service new_3ds_services[] = {BARE("l2b:u"), BARE("l2b2:u"), BARE("mvd:STD"),
                                           BARE("qtm:c"), BARE("qtm:s"),  BARE("qtm:sp"),
                                           BARE("qtm:u")};

/* A name is eight bytes, then its length. */
static const Service *look_up(const Horizon *h, IpcRequest *request)
{
    int length = (int)min_u64(request->in[1].number, 8);
    (void)snprintf(request->detail, sizeof request->detail, "%.*s", length,
                   (const char *)request->in[0].data);
    for (size_t i = 0; i < COUNT_OF(directory); i++) {
        if (strcmp(directory[i].name, request->detail) == 0)
            return directory[i].service;
    }
    for (size_t i = 0; i < COUNT_OF(bare_services); i++) {
        if (strcmp(bare_services[i].name, request->detail) == 0)
            return &bare_services[i];
    }
    for (size_t i = 0; i < COUNT_OF(new_3ds_services) && h->options->model == MODEL_NEW; i++) {
        if (strcmp(new_3ds_services[i].name, request->detail) == 0)
            return &new_3ds_services[i];
    }
    return NULL;
}

static bool is_listed(const Horizon *h, const char *name)
{
    for (size_t i = 0; i < MAX_LISTED_SERVICES; i++) {
        if (strncmp(h->rights.services[i], name, SERVICE_NAME_SIZE) == 0)
            return true;
    }
    return !h->rights.lists_services;
}

/* libctru tries a service's more privileged names first, and expects them to fail. */
static bool is_listed_by_any_name(const Horizon *h, const Service *service)
{
    for (size_t i = 0; i < COUNT_OF(directory); i++) {
        if (directory[i].service == service && is_listed(h, directory[i].name))
            return true;
    }
    return false;
}

static Result get_service(Horizon *h, IpcRequest *request)
{
    const Service *service = look_up(h, request);
    if (!service)
        return RESULT_NO_SUCH_SERVICE;
    if (!is_listed(h, request->detail)) {
        if (!is_listed_by_any_name(h, service))
            console_refuses(
                request->caller, "add it to ServiceAccessControl in the RSF file",
                "the service %s does not open, as the program's header does not list it",
                request->detail);
        return RESULT_NOT_LISTED;
    }
    request->out[0].object = session_create(h, service, NULL);
    return RESULT_OK;
}

static Result is_registered(Horizon *h, IpcRequest *request)
{
    request->out[0].number = look_up(h, request) != NULL;
    return RESULT_OK;
}

static Result enable_notification(Horizon *h, IpcRequest *request)
{
    Object *semaphore = semaphore_create(h, 0, 16);
    semaphore->purpose = "a notification from the system";
    request->out[0].object = semaphore;
    return RESULT_OK;
}

static const Command commands[] = {
    NO_EFFECT(0x01, RegisterClient, IN(PID), "there is one client"),
    COMMAND(0x02, EnableNotification, enable_notification, IN(), OUT(HANDLE)),
    COMMAND(0x05, GetServiceHandle, get_service, IN(WORDS(2), U32, U32), OUT(HANDLE)),
    REFUSE(0x08, GetPort, IN(WORDS(2), U32, U32), RESULT_NO_SUCH_PORT),
    NO_EFFECT(0x09, Subscribe, IN(U32), "the system sends no notifications"),
    NO_EFFECT(0x0a, Unsubscribe, IN(U32), "the system sends no notifications"),
    ANSWER(0x0b, ReceiveNotification, IN(), OUT(U32), 0),
    STUB(0x0c, PublishToSubscriber, IN(U32, U32), OUT(), "nobody is notified"),
    COMMAND(0x0e, IsServiceRegistered, is_registered, IN(WORDS(2), U32), OUT(U32)),
};

static const Service srv_service = {"srv:", COMMANDS(commands)};

Result svc_connect_to_port(Horizon *h, Thread *caller, uint32_t *r)
{
    static const Service *const ports[] = {&srv_service, &errf_service};
    (void)caller;
    char name[12];
    ssize_t length = mem_read_string(h->memory, r[1], name, sizeof name);
    r[1] = 0;
    if (length < 0)
        return length == -EFAULT ? RESULT_BAD_POINTER : RESULT_NAME_TOO_LONG;
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        if (strcmp(name, ports[i]->name) == 0)
            return handle_adopt(h, session_create(h, ports[i], NULL), &r[1]);
    }
    return RESULT_NOT_FOUND;
}
