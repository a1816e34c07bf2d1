/* The program's text, on its way to the frontend. */
#pragma once

#include "hle/horizon/horizon.h"

typedef enum Channel {
    CHANNEL_CONSOLE, /* drawn on a screen, with escape sequences; goes to stdout */
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_DEBUG, /* whole messages, each of which ends a line; goes to stderr */
} Channel;

/* The listener gets all later text, without escape sequences. */
typedef void OutputListener(Horizon *h, const char *text, size_t size);
void output_listen(Horizon *h, OutputListener *listener);

void output_write(Horizon *h, Channel channel, const char *text, size_t size);
/* False if the program cannot read that text itself. */
bool output_from_guest(Horizon *h, Channel channel, uint32_t address, uint32_t size);
/* What follows is drawn somewhere else, such as on the other screen. */
void output_change_console(Horizon *h);
/* Writes the text that is buffered. Call once a frame, and before anything that may block. */
void output_flush(Horizon *h);
void output_finish(Horizon *h);

/* The first line in which Rust's runtime told of a panic, or NULL. */
const char *output_panic_line(Horizon *h);
