/*
 * Finds which user has connected. TCP carries no credentials, but Linux lists every socket with its
 * two ends and its owner.
 */
#include "frontend/gdb/peer.h"

#include "core/explain/diagnose/phrase.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Counted from the column that follows the two addresses. */
    USER_COLUMN = 4,
    INODE_COLUMN = 6,
};

/* As the tables print it. A client with an IPv6 socket is listed by a mapped address. */
static Phrase address_text(const struct sockaddr_in *address, bool mapped)
{
    const Phrase prefix = mapped ? phrase("%016X%08X", 0, htonl(0xffff)) : (Phrase){""};
    return phrase("%s%08X:%04X", prefix.text, address->sin_addr.s_addr, ntohs(address->sin_port));
}

static unsigned long column(const char *text, int index)
{
    for (; index > 0; index--) {
        text += strcspn(text, " ");
        text += strspn(text, " ");
    }
    return strtoul(text, NULL, 10);
}

static int search(const char *table, const struct sockaddr_in *theirs,
                  const struct sockaddr_in *ours, bool mapped, uid_t *user)
{
    FILE *file = fopen(table, "re");
    if (!file)
        return errno;
    const Phrase ends =
        phrase(": %s %s ", address_text(theirs, mapped).text, address_text(ours, mapped).text);
    int error = ENOENT;
    for (char line[512]; error && fgets(line, sizeof line, file);) {
        const char *found = strstr(line, ends.text);
        if (!found)
            continue;
        *user = column(found + strlen(ends.text), USER_COLUMN);
        /* A socket that was closed stays listed for a while, with no inode and as root's. */
        error = column(found + strlen(ends.text), INODE_COLUMN) ? 0 : ENOTCONN;
    }
    (void)fclose(file);
    return error;
}

int peer_user(int connection, uid_t *user)
{
    struct sockaddr_in theirs = {0}, ours = {0};
    if (getpeername(connection, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs}) != 0 ||
        getsockname(connection, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) != 0)
        return errno;
    const int error = search("/proc/net/tcp", &theirs, &ours, false, user);
    return error == ENOENT ? search("/proc/net/tcp6", &theirs, &ours, true, user) : error;
}
