/* Writes a dump: one ELF core with our notes. Add notes and memory in any order, then save it.
 * Adding never fails: a failure is remembered, and saving reports it. A zeroed writer is empty.
 * The writer fills in the `size` of each note's struct, and the format's version.
 *
 * The file has mode 0600, is sparse, appears whole or not at all, and never replaces another. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "dump/dump.h"
#include "dump/format.h"

/* A note_chunk with its tail. */
struct chunk {
    struct note_chunk note;
    const uint8_t *trace, *facts, *index;
};

/* Supplies memory while the dump is saved. */
struct memory_source {
    /* Copies up to `size` bytes and returns how many. The rest of a segment where it stops short is left out
     * of the dump, so that it reads as unknown. */
    size_t (*read)(void *context, uint64_t address, void *into, size_t size);
    /* Optional: how many of the `size` bytes at `address` are surely zeros, and need not be read. */
    uint64_t (*count_zeros)(void *context, uint64_t address, uint64_t size);
    void *context;
};

struct writer_segment {
    uint64_t address, size;
    uint64_t stored_size; /* the dump holds this many of its first bytes */
    uint32_t permissions; /* PF_R, PF_W, PF_X */
};

/* A complete dump that has no name yet. A zeroed one is absent. */
struct staged_dump {
    bool exists;
    int descriptor;
    char *temporary_path; /* only on file systems without unnamed files */
    uint64_t disk_size;
};

struct writer {
    struct memory_source memory;
    byte_array notes;
    ARRAY(struct writer_segment) segments;
    /* For the chunks that end the notes: where they lie in the file, and their directory so far. */
    uint64_t run_start, run_end;
    byte_array directory;
    bool out_of_memory, has_relative_facts;
    /* Once it is open. */
    struct staged_dump file;
    uint64_t disk_limit, notes_start, notes_end;
    struct error *error;
    bool has_failed;
};

void writer_free(struct writer *writer);

/* Any note, such as the kernel's. GDB takes the first NT_PRSTATUS for the current thread. */
void writer_add_note(struct writer *writer, const char *owner, uint32_t type, const void *bytes, size_t size);
/* One of ours: a struct of `size` bytes that opens with its size, and a tail. */
void writer_add_own(struct writer *writer, enum note_type type, void *note, uint32_t size, const void *tail,
                    size_t tail_size);
void writer_add_segment(struct writer *writer, struct writer_segment segment);

void writer_add_summary(struct writer *writer, struct note_summary note, const char *backend,
                        const char *program, const char *command_line);
void writer_add_mark(struct writer *writer, const char *noticer);
void writer_add_cpu(struct writer *writer, struct note_cpu note);
void writer_add_thread(struct writer *writer, struct note_thread note);
void writer_add_chunk(struct writer *writer, const struct chunk *chunk);
void writer_add_region(struct writer *writer, struct note_region note, const char *path);
void writer_add_mapping(struct writer *writer, struct note_mapping note, const char *path,
                        const char *build_id);
void writer_add_exposures(struct writer *writer, struct note_exposures note,
                          const struct dump_exposure *exposures);
void writer_add_lock(struct writer *writer, struct note_lock note, const uint8_t *stack);
/* The same for a whole module, of which this machine has a file at `copy`. */
void writer_add_module(struct writer *writer, struct note_mapping note, const char *path,
                       const char *build_id, const char *copy);
void writer_add_warning(struct writer *writer, const char *warning);
/* Compresses `note.length` bytes. `type` is NOTE_CODE or NOTE_SEGMENT. NULL stands for unknown code. */
void writer_add_bytes(struct writer *writer, enum note_type type, struct note_bytes note, const void *bytes);

/* Segments are stored in pieces of this size, so that reading one byte does not unpack them all. */
enum {
    SEGMENT_PIECE = 256 << 10
};

/* Stages and publishes. */
bool writer_save(struct writer *writer, const char *path, struct error *error);

/* An empty file in the directory of `path`. */
bool staged_create(const char *path, struct staged_dump *staged, struct error *error);
/* Starts the dump in the directory of `path`, with room for so many segments. Chunks then go to the disk as
 * they are added. Writing fails if it would take more than `disk_limit` bytes. */
bool writer_open(struct writer *writer, const char *path, size_t segment_count, uint64_t disk_limit,
                 struct error *error);
/* Writes out the notes so far. */
void writer_flush(struct writer *writer);
/* Writes the rest, and hands over the file. */
bool writer_stage(struct writer *writer, struct staged_dump *staged);
/* Gives it its name. If that is taken, errno is EEXIST and another may be tried. Discard it afterwards. */
bool staged_publish(struct staged_dump *staged, const char *path, struct error *error);
void staged_discard(struct staged_dump *staged);
