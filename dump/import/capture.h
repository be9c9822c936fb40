/* A capture is what another tool recorded, whatever its file format: streams of Intel PT packets, and the
 * records that say whose they are and what code they ran. It may span several processes. */
#pragma once

#include "base/array.h"
#include "dump/import/perf_record.h"

#define MAX_CAPTURED_BYTES (UINT64_C(1) << 31)

enum {
    MAX_STREAMS = 1 << 16,
    MAX_RECORDS = 1 << 22,
    MAX_SWITCHES = 1 << 25,
};

/* The packets of one CPU, or of one thread. */
struct stream {
    int cpu;      /* or -1 */
    int pid, tid; /* unless it is a CPU's */
    byte_array bytes;
    ARRAY(size_t) losses; /* the offsets before which packets are missing, in order */
};

enum switch_kind {
    SWITCH_OUT,
    SWITCH_LOST, /* the records before it are missing */
    SWITCH_IN,
};

struct context_switch {
    uint64_t time; /* on perf's clock */
    uint32_t order;
    enum switch_kind kind;
    int cpu, pid, tid;
};

struct listed_module {
    int pid;
    uint64_t base;
    const char *path;
    const char *file;     /* a copy on this machine, or "" */
    const char *build_id; /* or "" */
};

/* A zeroed one is empty. */
struct capture {
    struct note_cpu cpu;
    ARRAY(struct stream) streams;
    uint64_t trace_size;
    ARRAY(struct context_switch) switches;
    ARRAY(struct perf_record) records; /* of mappings and tasks, in order of time */
    ARRAY(struct listed_module) modules;
    bool has_switches, was_cut, lost_records;
    /* What the text above lies in. */
    struct file file, unpacked;
    ARRAY(char *) text;
};

bool read_perf_data(const char *path, struct capture *capture, struct error *error);
bool read_bundle(const char *path, struct capture *capture, struct error *error);
void capture_free(struct capture *capture);

/* It lasts until the next is added. */
struct stream *capture_add_stream(struct capture *capture, struct stream stream, struct error *error);
bool capture_add_packets(struct capture *capture, struct stream *stream, struct cursor packets,
                         struct error *error);
/* Keeps what matters of a parsed record. */
bool capture_add_record(struct capture *capture, const struct perf_record *record, struct error *error);
