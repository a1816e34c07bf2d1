/* What the user does outside the program: the HOME button, closing the program, and the lid. */
#pragma once

#include "hle/horizon/kernel/ipc.h"

typedef enum SystemEvent {
    SYSTEM_HOME,  /* goes to the HOME menu and comes back */
    SYSTEM_CLOSE, /* goes there, and closes the program */
    SYSTEM_SLEEP, /* shuts the lid and opens it again */
} SystemEvent;

/* `frames` is how long the HOME menu stays open. */
void home_menu_begin(Horizon *h, SystemEvent event, uint64_t frames);
/* Whether an event is under way, so that the program may be waiting for its end. */
bool home_menu_is_busy(const Horizon *h);
/* Call once a frame. */
void home_menu_update(Horizon *h);

/* The program's answers, which are commands of APT. */
CommandHandler home_menu_jump, home_menu_answer_sleep_query, home_menu_finish_falling_asleep;
void home_menu_unlock(Horizon *h);
