/* Writes all that it can draw by chance into the file `drawn`, and aborts. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static struct {
    time_t seconds;
    struct timeval coarse;
    struct timespec fine;
    char bytes[4][8];
} drawn;

int main(void)
{
    FILE *file = fopen("drawn", "w"), *device = fopen("/dev/urandom", "r");
    struct timespec uptime;
    drawn.seconds = time(NULL);
    clock_gettime(CLOCK_MONOTONIC, &uptime);
    gettimeofday(&drawn.coarse, NULL);
    clock_gettime(CLOCK_REALTIME, &drawn.fine);
    if (getrandom(drawn.bytes[0], 8, 0) < 0 || !fread(drawn.bytes[1], 8, 1, device) ||
        read(open("/dev/random", O_RDONLY), drawn.bytes[2], 8) < 0 || getentropy(drawn.bytes[3], 8))
        return 1;
    fwrite(&drawn, sizeof drawn, 1, file);
    fclose(file);
    abort();
}
