/* APT, the applet manager: starting and closing, library applets, and the shared font. */
#include "hle/horizon/services/apt.h"

#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/applet.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/services/shared_font.h"

#include "hle/horizon/kernel/limits.h"
#include "hle/horizon/services/home_menu.h"
#include <string.h>

#define RESULT_NO_PARAMETER 0xc8a0cfefU
#define RESULT_TOO_MUCH_TIME 0xd8e05bf4U

enum {
    APPLICATION = 0x300,
    MEDIA_SD = 1,
    /* How long a program has to exit once it is told to. */
    CLOSING_FRAMES = 300,
};

typedef struct Apt {
    Object *lock;
    KernelEvent *notification_event, *parameter_event;
    MemoryBlock *font;
    uint32_t notification, capture_permission;

    uint64_t received_frame; /* the one after the program last took a message, or 0 */
    bool has_parameter;
    uint32_t sender, message, size;
    Object *object;
    uint8_t data[MAX_PARAMETER_SIZE];
} Apt;

static Apt *apt_of(Horizon *h)
{
    Apt *apt = STATE(h, apt);
    if (!apt->lock) {
        apt->lock = mutex_create(h);
        apt->notification_event = event_create(h, RESET_ONE_SHOT, "the HOME or power button");
        apt->notification_event->object.for_library = true;
        apt->parameter_event = event_create(h, RESET_ONE_SHOT, "a message from an applet");
    }
    return apt;
}

static void drop_parameter(Horizon *h, Apt *apt)
{
    object_release(h, apt->object);
    apt->object = NULL;
    apt->has_parameter = false;
}

void apt_post(Horizon *h, uint32_t sender, AptMessage message, const void *data, uint32_t size,
              void *object)
{
    Apt *apt = apt_of(h);
    drop_parameter(h, apt);
    apt->has_parameter = true;
    apt->sender = sender;
    apt->message = message;
    apt->size = size;
    apt->object = object;
    if (size)
        memcpy(apt->data, data, size);
    event_signal(h, apt->parameter_event);
}

bool apt_is_in_foreground(const Horizon *h)
{
    /* libctru takes itself for active only a little after it has had the message that wakes it. */
    return h->apt && h->apt->received_frame && h->frame > h->apt->received_frame &&
           !h->apt->has_parameter && !keyboard_is_open(h);
}

void apt_notify(Horizon *h, AptNotification notification)
{
    apt_of(h)->notification = notification;
    event_signal(h, h->apt->notification_event);
}

static Result get_lock(Horizon *h, IpcRequest *request)
{
    request->out[0].number = request->in[0].number;
    request->out[2].object = object_retain(apt_of(h)->lock);
    return RESULT_OK;
}

static Result initialize(Horizon *h, IpcRequest *request)
{
    request->out[0].object = object_retain(apt_of(h)->notification_event);
    request->out[1].object = object_retain(apt_of(h)->parameter_event);
    return RESULT_OK;
}

static Result enable(Horizon *h, IpcRequest *request)
{
    (void)request;
    apt_post(h, APT_HOME_MENU, APT_WAKE_UP, NULL, 0, NULL);
    return RESULT_OK;
}

static Result get_applet_info(Horizon *h, IpcRequest *request)
{
    request->out[0].number = h->program_id;
    request->out[1].number = MEDIA_SD;
    request->out[2].number = request->out[3].number = true; /* registered, and loaded */
    return RESULT_OK;
}

static Result get_program_id(Horizon *h, IpcRequest *request)
{
    request->out[0].number = h->program_id;
    return RESULT_OK;
}

static Result inquire_notification(Horizon *h, IpcRequest *request)
{
    request->out[0].number = apt_of(h)->notification;
    apt_of(h)->notification = 0;
    return RESULT_OK;
}

static Result glance_parameter(Horizon *h, IpcRequest *request)
{
    const Apt *apt = apt_of(h);
    if (!apt->has_parameter)
        return RESULT_NO_PARAMETER;
    request->out[0].number = apt->sender;
    request->out[1].number = apt->message;
    request->out[2].number = request->out[4].size = min_u64(apt->size, request->in[1].number);
    request->out[4].data = apt->data;
    return RESULT_OK;
}

static Result receive_parameter(Horizon *h, IpcRequest *request)
{
    Result result = glance_parameter(h, request);
    request->out[3].object = object_retain(h->apt->object);
    h->apt->received_frame = h->frame + 1;
    drop_parameter(h, h->apt);
    return result;
}

static Result cancel_parameter(Horizon *h, IpcRequest *request)
{
    request->out[0].number = apt_of(h)->has_parameter;
    drop_parameter(h, h->apt);
    return RESULT_OK;
}

/* Before an applet starts, the program asks it for memory to leave a copy of the screens in. */
static Result send_parameter(Horizon *h, IpcRequest *request)
{
    const uint32_t largest_capture = 4 << 20;
    uint32_t applet = (uint32_t)request->in[1].number;
    uint64_t message = request->in[2].number;
    if (message == APT_MESSAGE) {
        applet_receive(h, &request->in[5]);
    } else if (message == APT_REQUEST) {
        uint32_t size = 0;
        buffer_read(h, &request->in[5], &size, sizeof size);
        apt_post(h, applet, APT_RESPONSE, NULL, 0,
                 block_create(h, max_u64(min_u64(size, largest_capture), 1), "screen capture"));
    } else if (message == APT_SYSTEM_REQUEST) {
        apt_post(h, applet, APT_RESPONSE, NULL, 0, NULL);
    }
    return RESULT_OK;
}

/* The program sends it the screens afterwards, so it answers only once the program waits. */
static Result start_system_applet(Horizon *h, IpcRequest *request)
{
    applet_start(h, request->caller, (uint32_t)request->in[0].number, &request->in[3],
                 object_as(request->in[2].object, &block_type));
    return RESULT_OK;
}

static Result let_applet_run(Horizon *h, IpcRequest *request)
{
    (void)request;
    applet_run(h);
    return RESULT_OK;
}

static Result start_library_applet(Horizon *h, IpcRequest *request)
{
    start_system_applet(h, request);
    return let_applet_run(h, request);
}

Result order_to_close(Horizon *h, IpcRequest *request)
{
    (void)request;
    if (!h->closing_frame)
        h->closing_frame = h->frame + CLOSING_FRAMES;
    apt_notify(h, APT_ORDER_TO_CLOSE);
    return RESULT_OK;
}

static void fill_font(Horizon *h, MemoryBlock *block)
{
    block_write(h, block, 0, shared_font, shared_font_size);
}

static Result get_shared_font(Horizon *h, IpcRequest *request)
{
    Apt *apt = apt_of(h);
    if (!apt->font) {
        apt->font = block_create(h, SHARED_FONT_BLOCK_SIZE, "shared font");
        apt->font->fixed_address = SHARED_FONT_ADDRESS;
        apt->font->fill = fill_font;
    }
    request->out[0].number = SHARED_FONT_ADDRESS;
    request->out[1].object = object_retain(apt->font);
    return RESULT_OK;
}

/* The utilities are about sleep and the HOME button. Most only order them among programs. */
static Result applet_utility(Horizon *h, IpcRequest *request)
{
    enum {
        TRY_LOCK_TRANSITION = 6,
        UNLOCK_TRANSITION,
        HOME_TRANSITION = 1
    };
    uint32_t transition = 0;
    buffer_read(h, &request->in[3], &transition, sizeof transition);
    if (request->in[0].number == UNLOCK_TRANSITION && transition == HOME_TRANSITION)
        home_menu_unlock(h);
    request->scratch[0] = request->in[0].number == TRY_LOCK_TRANSITION;
    request->out[1].data = request->scratch;
    request->out[1].size = min_u64(request->in[2].number, sizeof request->scratch);
    return RESULT_OK;
}

static Result set_cpu_time_limit(Horizon *h, IpcRequest *request)
{
    uint32_t percent = (uint32_t)request->in[1].number;
    if (percent > h->rights.most_core_1_percent) {
        console_refuses(request->caller, NULL,
                        "the call fails, as the program may have at most %u%% of core 1, not %u%%",
                        h->rights.most_core_1_percent, percent);
        return RESULT_TOO_MUCH_TIME;
    }
    h->core_1_percent = percent;
    return RESULT_OK;
}

static Result get_cpu_time_limit(Horizon *h, IpcRequest *request)
{
    request->out[0].number = h->core_1_percent;
    return RESULT_OK;
}

static Result set_capture_permission(Horizon *h, IpcRequest *request)
{
    apt_of(h)->capture_permission = (uint8_t)request->in[0].number;
    return RESULT_OK;
}

static Result get_capture_permission(Horizon *h, IpcRequest *request)
{
    request->out[0].number = apt_of(h)->capture_permission;
    return RESULT_OK;
}

Result check_new_3ds(Horizon *h, IpcRequest *request)
{
    request->out[0].number = h->options->model == MODEL_NEW;
    return RESULT_OK;
}

#define PARAMETER OUT(U32, U32, U32, HANDLE, STATIC)

static const Command commands[] = {
    COMMAND(0x01, GetLockHandle, get_lock, IN(U32), OUT(U32, U32, HANDLE)),
    COMMAND(0x02, Initialize, initialize, IN(U32, U32), OUT(HANDLE, HANDLE)),
    COMMAND(0x03, Enable, enable, IN(U32), OUT()),
    NO_EFFECT(0x04, Finalize, IN(U32), "no other program waits its turn"),
    ANSWER(0x05, GetAppletManInfo, IN(U32), OUT(U32, U32, U32, U32), 0, APPLICATION, APT_HOME_MENU,
           APPLICATION),
    COMMAND(0x06, GetAppletInfo, get_applet_info, IN(U32), OUT(U64, U32, U32, U32, U32)),
    ANSWER(0x09, IsRegistered, IN(U32), OUT(U32), true),
    COMMAND(0x0b, InquireNotification, inquire_notification, IN(U32), OUT(U32)),
    COMMAND(0x0c, SendParameter, send_parameter, IN(U32, U32, U32, U32, HANDLE, STATIC), OUT()),
    COMMAND(0x0d, ReceiveParameter, receive_parameter, IN(U32, U32), PARAMETER),
    COMMAND(0x0e, GlanceParameter, glance_parameter, IN(U32, U32), PARAMETER),
    COMMAND(0x0f, CancelParameter, cancel_parameter, IN(U32, U32, U32, U32), OUT(U32)),
    NO_EFFECT(0x16, PreloadLibraryApplet, IN(U32), "applets are always ready"),
    NO_EFFECT(0x17, FinishPreloadingLibraryApplet, IN(U32), "applets are always ready"),
    NO_EFFECT(0x18, PrepareToStartLibraryApplet, IN(U32), "applets are always ready"),
    NO_EFFECT(0x19, PrepareToStartSystemApplet, IN(U32), "applets are always ready"),
    COMMAND(0x1e, StartLibraryApplet, start_library_applet, IN(U32, U32, HANDLE, STATIC), OUT()),
    COMMAND(0x1f, StartSystemApplet, start_system_applet, IN(U32, U32, HANDLE, STATIC), OUT()),
    NO_EFFECT(0x22, PrepareToCloseApplication, IN(U32), "the program exits by itself"),
    NO_EFFECT(0x27, CloseApplication, IN(U32, HANDLE, STATIC), "the program exits by itself"),
    NO_EFFECT(0x2b, PrepareToJumpToHomeMenu, IN(), "the menu is always ready"),
    COMMAND(0x2c, JumpToHomeMenu, home_menu_jump, IN(U32, HANDLE, STATIC), OUT()),
    NO_EFFECT(0x31, PrepareToDoApplicationJump, IN(U32, U64, U32), "the run ends at the jump"),
    COMMAND(0x32, DoApplicationJump, order_to_close, IN(U32, U32, STATIC, STATIC), OUT()),
    ANSWER(0x35, ReceiveDeliverArg, IN(U32, U32), OUT(U64, U32, STATIC, STATIC), 0, false),
    COMMAND(0x3e, ReplySleepQuery, home_menu_answer_sleep_query, IN(U32, U32), OUT()),
    COMMAND(0x3f, ReplySleepNotificationComplete, home_menu_finish_falling_asleep, IN(U32), OUT()),
    NO_EFFECT(0x40, SendCaptureBufferInfo, IN(U32, STATIC), "applets draw nothing"),
    COMMAND(0x43, NotifyToWait, let_applet_run, IN(U32), OUT()),
    COMMAND(0x44, GetSharedFont, get_shared_font, IN(), OUT(U32, HANDLE)),
    COMMAND(0x4b, AppletUtility, applet_utility, IN(U32, U32, U32, STATIC), OUT(U32, STATIC)),
    COMMAND(0x4e, HardwareResetAsync, order_to_close, IN(), OUT()),
    COMMAND(0x4f, SetAppCpuTimeLimit, set_cpu_time_limit, IN(U32, U32), OUT()),
    COMMAND(0x50, GetAppCpuTimeLimit, get_cpu_time_limit, IN(U32), OUT(U32)),
    COMMAND(0x55, SetScreenCapturePostPermission, set_capture_permission, IN(U32), OUT()),
    COMMAND(0x56, GetScreenCapturePostPermission, get_capture_permission, IN(), OUT(U32)),
    COMMAND(0x58, GetProgramID, get_program_id, IN(PID), OUT(U64)),
    COMMAND(0x101, CheckNew3DSApplication, check_new_3ds, IN(), OUT(U32)),
    COMMAND(0x102, CheckNew3DS, check_new_3ds, IN(), OUT(U32)),
};

const Service apt_service = {"APT", COMMANDS(commands)};
