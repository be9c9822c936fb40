/* A library that a reproduction's script preloads, to repeat what the program drew by chance.
 *
 * REVERSE_CLOCK lists the first readings of the time of day, in nanoseconds. After those the clock runs on
 * from the last. REVERSE_RANDOM names a file, whose bytes getrandom and /dev/urandom give in turn.
 *
 * It never allocates, so the program's heap stays as it was. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "base/util.h"

#define NEXT(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

enum {
    BILLION = 1000 * 1000 * 1000,
    HIGH_DESCRIPTOR = 500,
};

static const char *_Atomic readings = "";
static _Atomic int64_t clock_lead;
static typeof(clock_gettime) *read_real_clock;
static int random_bytes = -1;

__attribute__((constructor)) static void prepare(void)
{
    readings = getenv("REVERSE_CLOCK") ?: "";
    AUTO_CLOSE int file = (int)syscall(SYS_open, getenv("REVERSE_RANDOM") ?: "", O_RDONLY);
    random_bytes = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
}

static int read_clock(clockid_t clock, struct timespec *now)
{
    read_real_clock = read_real_clock ?: NEXT(clock_gettime);
    int result = read_real_clock(clock, now);
    if (result || (clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE))
        return result;
    int64_t real = now->tv_sec * BILLION + now->tv_nsec;
    if (*readings) {
        char *after;
        clock_lead = strtol(readings, &after, 10) - real;
        readings = after + !!*after;
    }
    *now = (struct timespec){(real + clock_lead) / BILLION, (real + clock_lead) % BILLION};
    return 0;
}

static bool is_played(const char *path)
{
    return random_bytes >= 0 && path &&
           (strcmp(path, "/dev/urandom") == 0 || strcmp(path, "/dev/random") == 0);
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int clock_gettime(clockid_t clock, struct timespec *now)
{
    return read_clock(clock, now);
}

int gettimeofday(struct timeval *now, void *zone)
{
    struct timespec exact;
    read_clock(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return zone ? (int)syscall(SYS_gettimeofday, NULL, zone) : 0;
}

time_t time(time_t *now)
{
    struct timespec exact;
    read_clock(CLOCK_REALTIME, &exact);
    return now ? *now = exact.tv_sec : exact.tv_sec;
}

ssize_t getrandom(void *bytes, size_t size, unsigned flags)
{
    return random_bytes >= 0 && read(random_bytes, bytes, size) == (ssize_t)size
               ? (ssize_t)size
               : syscall(SYS_getrandom, bytes, size, flags);
}

int getentropy(void *bytes, size_t size)
{
    return getrandom(bytes, size, 0) < 0 ? -1 : 0;
}

int open(const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
    va_end(more);
    return is_played(path) ? dup(random_bytes) : NEXT(open)(path, flags, mode);
}

FILE *fopen(const char *path, const char *mode)
{
    return is_played(path) ? fdopen(dup(random_bytes), "r") : NEXT(fopen)(path, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
FILE *fopen64(const char *path, const char *mode) __attribute__((alias("fopen")));

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
