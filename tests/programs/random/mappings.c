/* Changes to the mappings of the slots, to the file under them, and from other processes. */
#include "random.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

static void map(int flags, int descriptor)
{
    size_t slot = below(SLOTS);
    if (below(2))
        munmap(slots[slot], PAGE);
    is_read_only[slot] = below(4) == 0;
    mmap(slots[slot], PAGE, is_read_only[slot] ? PROT_READ : PROT_READ | PROT_WRITE, flags | MAP_FIXED,
         descriptor, descriptor < 0 ? 0 : below(2) * PAGE);
}

static void write_file(void)
{
    pwrite(file, noise(), 64, below(2) * PAGE + below(64));
}

/* Half of the time, so that what follows has something to work on. */
static void map_file(void)
{
    if (below(2))
        map(below(2) ? MAP_SHARED : MAP_PRIVATE, file);
}

static void wait_for(pid_t child)
{
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        ;
}

ACTION(mapping, anonymous)
{
    map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

ACTION(mapping, private_file)
{
    map(MAP_PRIVATE, file);
}

ACTION(mapping, shared_file)
{
    map(MAP_SHARED, file);
}

ACTION(mapping, write_file)
{
    map_file();
    save_truth("mapped");
    write_file();
}

ACTION(mapping, cut_file)
{
    map_file();
    write_file();
    save_truth("written");
    if (below(2))
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, below(64), 2 * PAGE);
    else if (ftruncate(file, below(64)) == 0)
        ftruncate(file, SLOTS * PAGE);
}

/* Through another descriptor, and with no call of write. */
ACTION(mapping, copy_to_file)
{
    char path[32];
    map_file();
    write_file();
    save_truth("written");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int other = open(path, O_RDWR | (below(3) ? 0 : O_TRUNC));
    ftruncate(file, SLOTS * PAGE);
    if (below(2))
        copy_file_range(file, &(off_t){PAGE}, other, NULL, 200, 0);
    else
        sendfile(other, file, &(off_t){PAGE}, 200);
    close(other);
}

ACTION(mapping, protect)
{
    size_t slot = below(SLOTS);
    is_read_only[slot] ^= true;
    mprotect(slots[slot], PAGE, is_read_only[slot] ? PROT_READ : PROT_READ | PROT_WRITE);
}

/* The length is rounded up to a page. */
ACTION(mapping, discard)
{
    madvise(slots[below(SLOTS)], 1 + below(PAGE), below(3) ? MADV_DONTNEED : MADV_REMOVE);
}

ACTION(mapping, move)
{
    size_t from = below(SLOTS), to = (from + 1 + below(SLOTS - 1)) % SLOTS;
    mremap(slots[from], PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, slots[to]);
    mmap(slots[from], PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    is_read_only[to] = is_read_only[from];
    is_read_only[from] = false;
}

ACTION(mapping, move_and_keep)
{
    size_t from = below(SLOTS), to = (from + 1 + below(SLOTS - 1)) % SLOTS;
    if (mremap(slots[from], PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, slots[to]) !=
        MAP_FAILED)
        is_read_only[to] = is_read_only[from];
}

/* The kernel may drop the page at any time after the first call. The second makes it do so. */
ACTION(mapping, lazy_free)
{
    char *slot = slots[below(SLOTS)];
    madvise(slot, PAGE, MADV_FREE);
    save_truth("freed");
    madvise(slot, PAGE, MADV_PAGEOUT);
}

ACTION(mapping, second_view)
{
    size_t from = below(SLOTS), to = (from + 1 + below(SLOTS - 1)) % SLOTS;
    mmap(slots[from], PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    is_read_only[from] = false;
    if (mremap(slots[from], 0, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, slots[to]) != MAP_FAILED)
        is_read_only[to] = false;
}

ACTION(mapping, fork)
{
    map(MAP_SHARED | MAP_ANONYMOUS, -1);
    save_truth("shared");
    pid_t child = fork();
    if (!child) {
        for (int i = 0; i < 20; i++)
            memcpy(place(64), noise(), 64);
        write_file();
        _exit(0);
    }
    wait_for(child);
}

static int scribble(void *unused)
{
    memcpy(place(64), noise(), 64);
    return 0;
}

ACTION(mapping, vfork)
{
    pid_t child = vfork();
    if (!child)
        _exit(scribble(NULL));
    wait_for(child);
}

ACTION(mapping, clone_vm)
{
    static char stack[16 * PAGE] __attribute__((aligned(16)));
    wait_for(clone(scribble, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL));
}
