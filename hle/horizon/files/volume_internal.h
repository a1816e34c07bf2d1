/* What a volume's tree shares with its files' contents. */
#pragma once

#include "hle/horizon/files/volume.h"

struct Volume {
    Horizon *horizon;
    Node root;
    int fd; /* of the host folder, or -1 */
    bool trusted;
    SLIST_ENTRY(Volume) link;
};

typedef struct Volumes {
    SLIST_HEAD(, Volume) on_host;
    LIST_HEAD(, Node) open_files;
    uint64_t memory_used;
} Volumes;

#define CALL(volume, ...) HOST_CALL((volume)->horizon->run->host, __VA_ARGS__)

static inline bool is_on_host(const Node *node)
{
    return node->volume->fd >= 0;
}

/* Counts memory against the limit, or gives it back. False if there is no room. */
bool volume_charge(const Volume *volume, int64_t bytes);
void node_touch(Node *node);
void node_free(Node *node);
/* A descriptor, or a negative errno. */
int node_open_on_host(const Node *node, int flags);
