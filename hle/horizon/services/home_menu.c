/* Plays the system's side of the handshakes for HOME, closing and sleep. */
#include "hle/horizon/services/home_menu.h"

#include "hle/horizon/services/apt.h"

enum {
    /* A program that is loading may not look for ten seconds. */
    ANSWER_FRAMES = 600
};

typedef enum Stage {
    STAGE_IDLE,
    STAGE_HOME_PRESSED,
    STAGE_IN_MENU,
    STAGE_SLEEP_ASKED,
    STAGE_FALLING_ASLEEP,
    STAGE_ASLEEP,
    STAGE_CLOSING,
} Stage;

typedef struct HomeMenu {
    SystemEvent event;
    Stage stage;
    uint64_t frames;
    uint64_t until; /* the frame at which the stage ends by itself */
} HomeMenu;

static void enter(Horizon *h, Stage stage, uint64_t frames)
{
    h->home_menu->stage = stage;
    h->home_menu->until = h->frame + frames;
}

static bool is_at(const Horizon *h, Stage stage)
{
    return h->home_menu && h->home_menu->stage == stage;
}

void home_menu_begin(Horizon *h, SystemEvent event, uint64_t frames)
{
    *STATE(h, home_menu) = (HomeMenu){.event = event, .frames = frames};
    enter(h, event == SYSTEM_SLEEP ? STAGE_SLEEP_ASKED : STAGE_HOME_PRESSED, ANSWER_FRAMES);
    apt_notify(h, event == SYSTEM_SLEEP ? APT_SLEEP_QUERY : APT_HOME_BUTTON);
}

bool home_menu_is_busy(const Horizon *h)
{
    return h->home_menu && h->home_menu->stage != STAGE_IDLE;
}

/* A program can go there unasked, and then the user comes straight back. */
Result home_menu_jump(Horizon *h, IpcRequest *request)
{
    (void)request;
    if (is_at(h, STAGE_HOME_PRESSED))
        enter(h, STAGE_IN_MENU, h->home_menu->frames);
    else
        apt_post(h, APT_HOME_MENU, APT_WAKE_UP_AFTER_PAUSE, NULL, 0, NULL);
    return RESULT_OK;
}

/*
 * This is how a program turns the HOME button down. The user can still close it by switching off.
 */
void home_menu_unlock(Horizon *h)
{
    if (!is_at(h, STAGE_HOME_PRESSED))
        return;
    enter(h, h->home_menu->event == SYSTEM_CLOSE ? STAGE_CLOSING : STAGE_IDLE, ANSWER_FRAMES);
    if (h->home_menu->event == SYSTEM_CLOSE)
        apt_notify(h, APT_ORDER_TO_CLOSE);
}

Result home_menu_answer_sleep_query(Horizon *h, IpcRequest *request)
{
    enum {
        REJECT,
        ACCEPT
    };
    uint8_t answer = (uint8_t)request->in[1].number;
    if (is_at(h, STAGE_SLEEP_ASKED) && answer == REJECT) {
        enter(h, STAGE_IDLE, 0);
    } else if (is_at(h, STAGE_SLEEP_ASKED) && answer == ACCEPT) {
        enter(h, STAGE_FALLING_ASLEEP, ANSWER_FRAMES);
        apt_notify(h, APT_SLEEP_ENTER);
    }
    return RESULT_OK;
}

/* No thread runs on a console that sleeps, so to the program it wakes at once. */
Result home_menu_finish_falling_asleep(Horizon *h, IpcRequest *request)
{
    (void)request;
    if (is_at(h, STAGE_FALLING_ASLEEP))
        enter(h, STAGE_ASLEEP, 1);
    return RESULT_OK;
}

static void freeze(Horizon *h, const char *message)
{
    Finding *finding = diagnose_here(h->machine, TAILQ_FIRST(&h->threads)->task->thread,
                                     FINDING_CONSOLE_LIMIT, "%s", message);
    finding->severity = SEVERITY_ERROR;
    finding_help(finding,
                 "call aptMainLoop in every loop that waits, and exit once it returns false");
    findings_add(h->machine, finding);
    scheduler_end(h->run->scheduler, OUTCOME_DEADLOCK, 0);
}

void home_menu_update(Horizon *h)
{
    if (!home_menu_is_busy(h) || h->frame < h->home_menu->until)
        return;
    Stage stage = h->home_menu->stage;
    enter(h, STAGE_IDLE, 0);
    if (stage == STAGE_IN_MENU && h->home_menu->event == SYSTEM_CLOSE) {
        enter(h, STAGE_CLOSING, ANSWER_FRAMES);
        apt_post(h, APT_HOME_MENU, APT_WAKE_UP_TO_CLOSE, NULL, 0, NULL);
    } else if (stage == STAGE_IN_MENU) {
        apt_post(h, APT_HOME_MENU, APT_WAKE_UP_AFTER_PAUSE, NULL, 0, NULL);
    } else if (stage == STAGE_ASLEEP) {
        apt_notify(h, APT_SLEEP_WAKE_UP);
    } else if (stage == STAGE_CLOSING) {
        freeze(h, "the program does not exit when it is closed, which freezes a console");
    } else if (stage == STAGE_HOME_PRESSED) {
        freeze(h, "the program does not answer the HOME button, so it cannot be left");
    } else {
        freeze(h, "the program does not answer when the lid is shut, which freezes a console");
    }
}
