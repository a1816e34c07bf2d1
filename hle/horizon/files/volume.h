/*
 * A tree of files as the console's file systems have them: names ignore letter case, and listings
 * are sorted. A volume lives in memory, or mirrors a host folder that nothing can lead out of.
 *
 * Functions return a negative errno on failure. Paths are untrusted.
 */
#pragma once

#include "hle/horizon/horizon.h"

typedef enum NodeKind {
    NODE_FILE,
    NODE_FOLDER,
    NODE_LINK, /* a host's symbolic link, which lookups follow while it stays inside */
} NodeKind;

typedef struct Volume Volume;

typedef struct Node {
    Volume *volume;
    struct Node *parent; /* NULL for the root, and once removed */
    char *name;
    NodeKind kind;
    uint64_t size;
    int64_t modified; /* in seconds since 1970 */
    unsigned opens;

    struct Node **children; /* sorted; call node_list first */
    size_t child_count;
    bool listed;
    bool implied; /* a folder that the host will get only once something is put in it */

    uint8_t *data; /* a file's in memory; a link's target */
    uint64_t capacity;
    int fd; /* while a host file is open */
    bool writable;
    LIST_ENTRY(Node) open_link;
} Node;

Volume *volume_in_memory(Horizon *h);
/* Takes the descriptor over. A `trusted` folder's symbolic links may lead anywhere. */
Volume *volume_on_host(Horizon *h, int folder_fd, bool trusted);
/* Closes every volume's host descriptors. */
void volumes_destroy(Horizon *h);

MUST_CHECK int volume_find(Volume *volume, const char *path, Node **node);
/* The same, but a link at the end of the path is the result: for removing and moving. */
MUST_CHECK int volume_find_entry(Volume *volume, const char *path, Node **node);
MUST_CHECK int volume_create(Volume *volume, const char *path, NodeKind kind, Node **node);
/* Makes the root seem to hold this folder, unless it has something of that name. */
void volume_imply_folder(Volume *volume, const char *name);
bool volume_allows_in_name(char c);

MUST_CHECK int node_list(Node *folder);
/* In a listed folder: the first child if `name` is NULL, and NULL after the last. */
Node *node_child_after(const Node *folder, const char *name);
/* What a link leads to, or else the node itself. */
MUST_CHECK int node_resolve(Node *node, Node **target);
MUST_CHECK int node_remove(Node *node);
MUST_CHECK int node_empty(Node *folder);
MUST_CHECK int node_move(Node *node, const char *path);

/* An open node outlives its removal. */
MUST_CHECK int node_open(Node *node, bool for_writing);
void node_close(Node *node);

/* On an open file. The first two return how many bytes they moved. */
MUST_CHECK int64_t node_read(Node *file, uint64_t offset, void *out, size_t size);
MUST_CHECK int64_t node_write(Node *file, uint64_t offset, const void *data, size_t size);
MUST_CHECK int node_resize(Node *file, uint64_t size);
