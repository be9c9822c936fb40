/* The records that the kernel writes beside a trace, as they lie in a perf ring or a perf.data file. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "dump/core/elf_file.h"
#include "dump/format.h"

/* What a record does not have is 0 or "". */
struct perf_record {
    uint32_t type; /* PERF_RECORD_* */
    uint16_t misc;
    struct cursor body; /* all after the header */
    int pid, tid;       /* whom it is about */
    int parent_pid;     /* FORK */
    int cpu;            /* or -1 */
    uint64_t time;      /* on perf's clock */
    /* MMAP and MMAP2: the mapping. AUX: the stretch of the trace. */
    uint64_t start, end;
    uint64_t file_offset, inode;
    bool is_executable;
    bool is_truncated; /* AUX: trace was lost after it */
    const char *name;  /* the mapping's path, or COMM's command */
    char build_id[BUILD_ID_TEXT_SIZE];
};

/* Steps over a record, and fills in `type`, `misc` and `body`. False at the end, or where the records are
 * malformed, which sets `overrun`. */
bool perf_record_next(struct cursor *records, struct perf_record *record);

/* Fills in the rest. `sample_type` is the event's, or 0 if it lacks `sample_id_all`. False if malformed. */
bool perf_record_parse(struct perf_record *record, uint64_t sample_type);

/* As a TSC packet has it, in 56 bits. 0 if the time or the conversion is not known. */
uint64_t perf_time_to_tsc(const struct note_cpu *cpu, uint64_t time);
