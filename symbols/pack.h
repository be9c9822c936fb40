/* Writing a pack: a dump with the binaries and debug files that its symbols come from. */
#pragma once

#include "dump/core/writer.h"
#include "dump/pack/layout.h"

struct pack_options {
    const char *sysroot;
    /* Optional: told of what is left out. */
    void (*warn)(void *context, const char *text);
    void *context;
};

/* Into the folder of `path`, with no name yet. */
bool pack_stage(const char *dump_path, const struct pack_options *options, const char *path,
                struct staged_dump *staged, struct error *error);
/* The pack appears whole or not at all, and never over an existing file. */
bool pack_dump(const char *dump_path, const struct pack_options *options, const char *path,
               struct error *error);
