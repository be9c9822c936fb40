/* A library that a reproduction's script preloads, to play its sockets without any network.
 *
 * Each connection that the program accepts or makes, and each datagram socket that it binds, is one end of a
 * local pair. The other end has sent it the next of the files socket-1, socket-2 and so on. REVERSE_SOCKETS
 * lists the sizes of the original reads, such as "12,5,;7,;", and each is sent as a packet of its own. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/util.h"

static atomic_uint connection_count;

struct peer {
    int end, file;
    const char *sizes;
};

/* NULL if there is no such connection. */
static const char *sizes_of(unsigned number)
{
    const char *sizes = getenv("REVERSE_SOCKETS") ?: "";
    while (--number && strchr(sizes, ';'))
        sizes = strchr(sizes, ';') + 1;
    return *sizes ? sizes : NULL;
}

static void *play(void *argument)
{
    AUTO_FREE struct peer *peer = argument;
    char *after, discarded[PAGE_BYTES];
    for (size_t size; (size = strtoul(peer->sizes, &after, 10)); peer->sizes = after + 1) {
        AUTO_FREE char *bytes = malloc(size);
        if (!bytes || read(peer->file, bytes, size) != (ssize_t)size)
            break;
        while (send(peer->end, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 && errno == EAGAIN)
            if (recv(peer->end, discarded, sizeof discarded, MSG_DONTWAIT) < 0)
                usleep(1000);
    }
    shutdown(peer->end, SHUT_WR);
    while (recv(peer->end, discarded, sizeof discarded, 0) > 0)
        continue;
    close(peer->end);
    close(peer->file);
    return NULL;
}

static int out_of_the_way(int descriptor)
{
    AUTO_CLOSE int low = descriptor;
    return fcntl(low, F_DUPFD_CLOEXEC, 500);
}

static int next_connection(int flags)
{
    unsigned number = ++connection_count;
    char path[PATH_MAX];
    int ends[2];
    pthread_t player;
    struct peer *peer = malloc(sizeof *peer);
    if (!peer || socketpair(AF_UNIX, SOCK_SEQPACKET | (flags & SOCK_CLOEXEC), 0, ends)) {
        free(peer);
        return -1;
    }
    snprintf(path, sizeof path, "%s/socket-%u", getenv("REVERSE_SOCKETS_FOLDER") ?: ".", number);
    *peer =
        (struct peer){out_of_the_way(ends[1]), out_of_the_way(open(path, O_RDONLY)), sizes_of(number) ?: ""};
    fcntl(ends[0], F_SETFL, flags & SOCK_NONBLOCK);
    if (!pthread_create(&player, NULL, play, peer))
        pthread_detach(player);
    return ends[0];
}

static int replace(int descriptor, int other)
{
    AUTO_CLOSE int replacement = other;
    fcntl(replacement, F_SETFL, fcntl(descriptor, F_GETFL));
    return dup2(replacement, descriptor) < 0 ? -1 : 0;
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* A confined run can make only pairs. This one has no peer, until one of the functions below replaces it. */
int socket(int family UNUSED, int type, int protocol UNUSED)
{
    int ends[2], flags = type & (SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socketpair(AF_UNIX, (type - flags == SOCK_STREAM ? SOCK_STREAM : SOCK_SEQPACKET) | flags, 0, ends))
        return -1;
    out_of_the_way(ends[1]);
    return ends[0];
}

int connect(int descriptor, __CONST_SOCKADDR_ARG address UNUSED, socklen_t size UNUSED)
{
    return replace(descriptor, next_connection(0));
}

int bind(int descriptor, __CONST_SOCKADDR_ARG address UNUSED, socklen_t size UNUSED)
{
    int type = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_SEQPACKET ? replace(descriptor, next_connection(0)) : 0;
}

/* A listener has a byte to read for each connection that is to come. */
int listen(int descriptor, int backlog UNUSED)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return -1;
    static const char pending[1 << 16];
    size_t count = 0;
    for (const char *sizes = sizes_of(1) ?: ""; *sizes; sizes++)
        count += *sizes == ';';
    send(ends[1], pending, MIN(count, sizeof pending), MSG_DONTWAIT);
    out_of_the_way(ends[1]);
    return replace(descriptor, ends[0]);
}

int accept4(int descriptor, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
    if (recv(descriptor, &(char){0}, 1, 0) != 1)
        return -1;
    if (address.__sockaddr__ && *size >= sizeof(sa_family_t))
        ((struct sockaddr *)memset(address.__sockaddr__, 0, *size))->sa_family = AF_INET;
    return next_connection(flags);
}

int accept(int descriptor, __SOCKADDR_ARG address, socklen_t *size)
{
    return accept4(descriptor, address, size, 0);
}

/* The options of other protocols mean nothing to a local pair. */
int setsockopt(int descriptor, int level, int name, const void *value, socklen_t size)
{
    syscall(SYS_setsockopt, descriptor, level, name, value, size);
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
