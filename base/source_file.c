#include "base/source_file.h"

#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

enum {
    LARGEST_SOURCE = 64 << 20,
};

FILE *open_source_file(const char *path)
{
    static const char *const suffixes[] = {".c",   ".h",   ".cc",  ".cpp", ".cxx", ".C",  ".hh",
                                           ".hpp", ".hxx", ".inc", ".inl", ".tcc", ".y",  ".l",
                                           ".s",   ".S",   ".rs",  ".go",  ".zig", ".f90"};
    const char *suffix = strrchr(path, '.');
    bool is_source = false;
    for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
        is_source |= strcmp(suffix, suffixes[i]) == 0;
    struct stat status;
    return is_source && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size < LARGEST_SOURCE
               ? fopen(path, "re")
               : NULL;
}
