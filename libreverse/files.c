/* What is done with a dump's files, with no history. */
#include <stdio.h>

#include "base/util.h"
#include "dump/import/import.h"
#include "libreverse/handle.h"
#include "symbols/pack.h"

bool rv_import(const rv_import_options *given, const char *path, rv_error *error)
{
    rv_import_options options;
    read_options(&options, sizeof options, given);
    struct error cause = {"out of memory"};
    AUTO_FREE struct raw_trace *traces = calloc(options.trace_count + 1, sizeof *traces);
    for (size_t i = 0; traces && i < options.trace_count; i++)
        traces[i] = (struct raw_trace){options.traces[i].tid, options.traces[i].path};
    struct import_options ours = {options.core,      traces,         options.trace_count, options.sysroot,
                                  options.perf_data, options.bundle, options.pid,         options.buffer_size,
                                  options.warn,      options.context};
    return (traces && import_dump(&ours, path, &cause)) || pass_error(error, &cause);
}

bool rv_pack(const char *dump, const rv_pack_options *given, const char *path, rv_error *error)
{
    rv_pack_options options;
    read_options(&options, sizeof options, given);
    struct error cause;
    return pack_dump(dump, &(struct pack_options){options.sysroot, options.warn, options.context}, path,
                     &cause) ||
           pass_error(error, &cause);
}

bool rv_find_debug_folders(const char *path, const rv_options *given, char *folders, size_t size,
                           rv_error *error)
{
    rv_options options;
    read_options(&options, sizeof options, given);
    struct error cause;
    AUTO_FREE char *found = dump_debug_folders(path, &(struct dump_options){options.sysroot}, &cause);
    if (found)
        snprintf(folders, size, "%s", found);
    return found || pass_error(error, &cause);
}
