#include "dump/pack/libarchive.h"

#include <dlfcn.h>

#define SONAME "libarchive.so.13"

bool libarchive_load(struct libarchive *functions, struct error *error)
{
    void *library = dlopen(SONAME, RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return FAIL(error, "packs need " SONAME "; install the package libarchive13");
    bool is_whole = true;
#define FIND(name) is_whole &= (functions->name = dlsym(library, "archive_" #name)) != NULL;
    LIBARCHIVE_FUNCTIONS(FIND)
#undef FIND
    dlclose(library);
    return is_whole || FAIL(error, SONAME " is too old for packs; upgrade it");
}
