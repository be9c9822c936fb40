#include "recorder/snap.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/util.h"

/* Abstract names are shared by the pid namespaces of one network namespace. */
static socklen_t address_of(int pid, struct sockaddr_un *address)
{
    struct stat namespace = {0};
    stat("/proc/self/ns/pid", &namespace);
    *address = (struct sockaddr_un){AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "reverse/%lu/%d", namespace.st_ino,
                    pid);
}

int snap_listen(int pid)
{
    struct sockaddr_un address;
    socklen_t size = address_of(pid, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 8) == 0)
        return listener;
    close_descriptor(&listener);
    return -1;
}

static struct ucred peer_of(int connection)
{
    struct ucred peer = {.uid = -1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static void answer(int request, char verdict, const char *text)
{
    char message[PATH_MAX + 1];
    send(request, message, snprintf(message, sizeof message, "%c%s", verdict, text),
         MSG_NOSIGNAL | MSG_DONTWAIT);
    close(request);
}

void snap_refuse(int request, const char *why)
{
    answer(request, '-', why);
}

int snap_accept(int listener)
{
    int request = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (request < 0 || peer_of(request).uid == 0 || peer_of(request).uid == geteuid())
        return request;
    snap_refuse(request, "only the user who records it and root may ask");
    return -1;
}

void snap_answer(int request, const struct pending_dump *dump, bool written)
{
    answer(request, written ? '+' : '-', written ? dump->path : dump->error.message);
}

/* Any user can take a name that is free. */
static bool leads_to_tracer(int connection, int pid)
{
    CLEANUP(free_bytes) byte_array status = {0};
    pid_t peer = peer_of(connection).pid;
    return peer && proc_read(pid, "status", &status) &&
           proc_status_number(&status, "TracerPid", 10) == (uint64_t)peer;
}

bool snap_request(int pid, char path[PATH_MAX], struct error *error)
{
    if (kill(pid, 0) && errno == ESRCH)
        return FAIL(error, "there is no process %d", pid);
    struct sockaddr_un address;
    socklen_t size = address_of(pid, &address);
    AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, size) ||
        !leads_to_tracer(connection, pid))
        return FAIL(error, "process %d is not being recorded; start it with `reverse record`", pid);
    char message[PATH_MAX + 1] = "";
    if (recv(connection, message, sizeof message - 1, 0) <= 0)
        return FAIL(error, "process %d ended before it could be dumped", pid);
    if (message[0] != '+')
        return FAIL(error, "cannot dump process %d: %s", pid, message + 1);
    memcpy(path, message + 1, PATH_MAX);
    return true;
}
