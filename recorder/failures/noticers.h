/* A noticer is a function that a program enters when it has noticed a failure, before it reports that. */
#pragma once

#include "base/array.h"
#include "base/registers.h"
#include "dump/core/elf_file.h"
#include "recorder/recorder.h"

enum notice {
    NOTICE_FATAL,   /* the process is going to end of it */
    NOTICE_REPORT,  /* it may go on, and even succeed */
    NOTICE_CHOSEN,  /* the same, for the user's own function */
    NOTICE_TEST,    /* it matters only for --on-failure, and only if the process fails */
    NOTICE_SUSPECT, /* it may yet be caught or suppressed */
    /* These tell of no failure by themselves. */
    NOTICE_EXIT,
    NOTICE_JUDGING, /* Rust's test harness works out the result of the thread's test */
    NOTICE_JUDGED,
};

enum {
    MOST_CHOSEN_NOTICERS = 200
};

struct noticer {
    const char *symbol;
    enum notice notice;
    const char *name; /* for the user */
    int exit_status;  /* of a process that ends of a suspect */
    /* Optional: whether this call tells of a failure. */
    bool (*applies)(const uint64_t registers[R_GENERAL_COUNT], int memory);
};

struct noticer_place {
    uint64_t address; /* as the file has it */
    uint8_t number;   /* from 1 */
};

typedef ARRAY(struct noticer_place) noticer_places;

/* Those of all the files that were looked at. Any thread may use it. */
struct noticers *noticers_create(const struct record_options *options);
/* Those in an open file, which `path` names. They last for ever. */
noticer_places noticers_in(struct noticers *noticers, const char *path, const struct elf_file *file);
const struct noticer *noticer_numbered(const struct noticers *noticers, unsigned number);
/* Warns of each function that the user chose and that no file had. */
void noticers_warn(struct noticers *noticers);
