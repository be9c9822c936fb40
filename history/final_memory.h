/* The core, as inference sees it. */
#pragma once

#include "base/array.h"
#include "dataflow/infer.h"
#include "dump/dump.h"
#include "emulator/machine/machine.h"

struct core_memory {
    struct dump *dump;
    /* All in address order. */
    ARRAY(struct stretch_of_memory { uint64_t start, end; }) stacks, writable;
    ARRAY(struct exposure) exposures;
    struct stretch_of_memory libc;
};

bool core_memory_open(struct core_memory *core, struct dump *dump);
void core_memory_close(struct core_memory *core);
/* Whether a writer outside the trace may ever have changed the word. */
bool core_memory_exposes(const struct core_memory *core, uint64_t word);
struct final_memory core_memory_as_final(struct core_memory *core);
/* Says what the machine must deduce for itself of the writers outside the trace. */
void core_memory_brief(const struct core_memory *core, struct machine_options *options);
