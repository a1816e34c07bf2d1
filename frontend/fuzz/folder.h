/*
 * A campaign's output folder. Each file is written whole under another name and then renamed, so
 * that a kill at any moment loses nothing. AFL++ is never pointed at a folder that it has used.
 */
#pragma once

#include "core/base/failure.h"

#define DEEPEST_NAME "deepest"

typedef struct Folder {
    const char *path;
    char *sync;   /* where the AFL++ instances keep their queues */
    char *corpus; /* what they start from */
    uint32_t id;  /* starts the names of this folder's instances */
} Folder;

/* Creates or resumes it, and locks it while this process lives. `sync` may be NULL. */
bool folder_open(Folder *folder, const char *path, const char *sync, Failure *failure);

/* Adds to an stb_ds array the inputs in a file, or in a folder and below. Returns 0 or an errno. */
int load_inputs(const char *path, uint8_t ***inputs);
/* An stb_ds array, empty if the file cannot be read. */
uint8_t *load_input(const char *path);
void free_inputs(uint8_t **inputs);

/* The inputs that earlier campaigns reported. Each is copied, as better ones replace them. */
uint8_t **folder_take_earlier(const Folder *folder);
/* Each distinct input that it holds, except the hang, with the queues of its instances. */
uint8_t **folder_load_kept(const Folder *folder);
void folder_add_seed(const Folder *folder, const uint8_t *input, size_t length);
/* A new name each time, since other instances remember how far they have read a queue. */
char *folder_name_instance(const Folder *folder, unsigned job);
/* The path of an empty queue that AFL++ takes for another instance's. Both are to be freed. */
char *folder_make_queue(const Folder *folder, unsigned job);
/* Moves the queues of this folder's earlier instances into the corpus. */
void folder_gather_queues(const Folder *folder);

/* Failing to save is fatal. */
void folder_write(const char *folder, const char *name, const void *bytes, size_t size);
void folder_copy(const char *folder, const char *name, const char *second_name);
