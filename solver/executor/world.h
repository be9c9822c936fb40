/* What the states of one job share: terms, the solver, lifted code, and the files installed on this machine.
 */
#pragma once

#include <sys/stat.h>

#include "dump/core/elf_file.h"
#include "dump/core/search.h"
#include "emulator/lift/decode.h"
#include "emulator/lift/lift.h"
#include "solver/kernel/launch.h"
#include "solver/terms/constraints.h"

/* Instructions of which the micro-ops say less than a run needs. */
enum specialty {
    PLAIN,
    ASKS_PROCESSOR,
    DRAWS_LOTS,
    SAVES_VECTORS,
    RESTORES_VECTORS,
    SAVES_X87_CONTROL,
    SCANS_BITS,
    MOVES_IF,
    SEARCHES_STRING,
    REPEATS_COMPARISON,
    COMPUTES_REAL,
    DOES_NOTHING,
    TRAPS,
};

struct lifted_code {
    const struct lifted *lifted;
    struct instruction *instruction; /* unless it is PLAIN */
    uint32_t number;                 /* its place in the world's list, from 1 */
    uint8_t specialty, detail;
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    uint64_t serial;                   /* of the area in which its bytes were last seen */
    uint64_t layout;                   /* that of the space then, or 0 if the area is writable */
    struct lifted_code *successors[2]; /* that have run next: the following one, and another */
    uint64_t runs;
    uint32_t note;   /* for the driver */
    uint16_t pinned; /* the general registers in which it made a value that had to be chosen, a bit each */
};

/* A file that belongs to the system and not to the input. A folder's bytes are its entries. */
struct installed {
    char *path;
    bool exists;
    struct stat status;
    const uint8_t *bytes;
    size_t size;
    const struct launch_module *module; /* or NULL */
    struct elf_file elf;                /* of a module */
};

/* What a store through an open address made of one of its candidates. */
struct change {
    uint64_t address;
    struct value before, after;
};

struct world {
    struct reasoner reasoner;
    const struct launch *launch;
    struct search search;
    struct lifter *lifter;
    struct decoder *decoder;
    ARRAY(struct lifted_code *) code;
    struct map code_by_address;
    ARRAY(struct installed *) installed;
    ARRAY(struct change) changes;
    struct value temporaries[SLOT_COUNT];
};

/* The launch must outlive it. Close it even after a failure. */
bool world_open(struct world *world, const struct launch *launch, const char *sysroot,
                const struct budget *budget, struct error *error);
void world_close(struct world *world);

/* NULL if the bytes are no instruction. */
struct lifted_code *world_lift(struct world *world, uint64_t address, const uint8_t *bytes, size_t size);
void classify_instruction(struct lifted_code *code, const struct instruction *instruction);

/* NULL if the path does not name a part of the system. */
const struct installed *world_installed(struct world *world, const char *path);
const struct installed *world_module(struct world *world, const struct launch_module *module,
                                     struct error *error);

/* Whether the recorded run tells what the file held, since it differs from machine to machine. */
bool world_asks_for(const struct world *world, const struct installed *file);

/* Files that are no input, by their paths. */
bool belongs_to_system(const char *path);
bool belongs_to_kernel(const char *path);
bool gives_chance(const char *path);
/* As libz.so.1 does to libz.so.1.2. */
bool may_link_to_library(const char *path, const char *library);
