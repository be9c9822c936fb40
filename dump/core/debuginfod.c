#include "dump/core/debuginfod.h"

#include <dlfcn.h>

#include "base/util.h"

/* The client brings in curl and TLS, so it is loaded only for those who use it. */
char *debuginfod_fetch(const char *build_id, enum debuginfod_file kind)
{
    const char *servers = secure_getenv("DEBUGINFOD_URLS");
    void *library = servers && servers[0] ? dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE) : NULL;
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    int (*find)(void *, const char *, int, char **) = dlsym(
        library, kind == DEBUGINFOD_EXECUTABLE ? "debuginfod_find_executable" : "debuginfod_find_debuginfo");
    void *client = begin && end && find ? begin() : NULL;
    char *path = NULL;
    if (client) {
        /* A length of 0 means that the build id is in hex. */
        AUTO_CLOSE int descriptor = find(client, build_id, 0, &path);
        end(client);
    }
    dlclose(library);
    return path;
}
