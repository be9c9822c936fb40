/* stalls MEBIBYTES holds so much memory, and looks at the clock all the time. It answers each byte of its
 * input with the longest gap since the last, in seconds. Before that, `w` has it fill its ring and `r` read
 * 16 MiB. At the end of its input it crashes. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static double last, longest;
static volatile char buffer[16 << 10];

static void look(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = (double)time.tv_sec + (double)time.tv_nsec / 1e9;
    longest = last && now - last > longest ? now - last : longest;
    last = now;
}

int main(int argc, char **argv)
{
    size_t size = argc > 1 ? strtoul(argv[1], NULL, 10) << 20 : 0;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int source = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (memory == MAP_FAILED || source < 0)
        return 1;
    /* Huge pages would make the fork quicker. */
    madvise(memory, size, MADV_NOHUGEPAGE);
    memset(memory, 1, size);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (char order;; look()) {
        if (!poll(&(struct pollfd){0, POLLIN}, 1, 1))
            continue;
        if (read(0, &order, 1) != 1)
            abort();
        for (int i = 0; i < 1024; i++, look()) {
            if (order == 'r' && read(source, (char *)buffer, sizeof buffer) < 0)
                return 1;
            for (size_t j = 0; order == 'w' && j < sizeof buffer; j++)
                buffer[j]++;
        }
        printf("%f\n", longest);
        fflush(stdout);
        longest = 0;
    }
}
