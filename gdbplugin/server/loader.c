/* Where the dynamic loader has SystemTap probes, as Fedora's does, GDB reads its list of libraries only as it
 * passes those, and would not hear of ours. So it gets a copy of the loader without them. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "gdbplugin/server/session.h"

/* The type and the owner of a probe's note. */
static const char probe_note[] = "\3\0\0\0stapsdt";

static bool hide_probes(char *bytes, size_t size)
{
    bool has_any = false;
    for (char *at = bytes; (at = memmem(at, size - (at - bytes), probe_note, sizeof probe_note));
         has_any = true)
        at[sizeof(uint32_t)] = '-';
    return has_any;
}

void copy_loader_without_probes(struct session *session)
{
    const rv_module *loader = session->stride.loader;
    AUTO_CLOSE int file =
        loader && loader->file && libraries_change(session) ? open(loader->file, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    if (fstat(file, &status))
        return;
    size_t size = status.st_size;
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return;
    /* It lasts as long as the server. */
    int copy = hide_probes(bytes, size) ? memfd_create("ld.so", MFD_CLOEXEC) : -1;
    if (copy >= 0 && write(copy, bytes, size) == (ssize_t)size)
        snprintf(session->libraries.loader_copy, sizeof session->libraries.loader_copy, "/proc/%d/fd/%d",
                 getpid(), copy);
    else
        close_descriptor(&copy);
    munmap(bytes, size);
}
