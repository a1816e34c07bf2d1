/* The services and ports that a program can connect to. Each has its commands in its own file. */
#pragma once

#include "hle/horizon/kernel/ipc.h"
#include "hle/horizon/kernel/svc.h"

extern const Service ac_service, am_service, apt_service, cfg_service, csnd_service, dsp_service,
    errf_service, fs_service, gsp_service, hid_service, http_service, irrst_service, lcd_service,
    mcu_service, ndm_service, ps_service, ptm_service, soc_service, ssl_service;
extern const Service iru_service, mic_service, nor_service, ns_service, nwm_service;

#define MS_FROM_1970_TO_2000 INT64_C(946684800000)

/* Who the console is. */
#define DEVICE_ID 0x0fa17100U
#define FRIEND_CODE_SEED 0x0fa17101U

/* These close what the program has left open on the host. */
void sockets_destroy(Horizon *h);
void http_destroy(Horizon *h);

SvcHandler svc_connect_to_port;

/* For a command that takes a size and a buffer. */
CommandHandler generate_random_bytes;
/* For one that asks whether the console is a New 3DS. */
CommandHandler check_new_3ds;
/* For one that leaves for another title or switches the console off. The run ends with it. */
CommandHandler order_to_close;
