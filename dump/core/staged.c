/* Writing a dump out, and giving it its name once it is whole. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "base/util.h"
#include "dump/core/file.h"
#include "dump/core/writer.h"

enum {
    BUFFER_SIZE = 1 << 20
};

bool staged_create(const char *path, struct staged_dump *staged, struct error *error)
{
    AUTO_FREE char *copy = strdup(path);
    if (!copy)
        return FAIL_NO_MEMORY(error);
    const char *folder = dirname(copy);
    staged->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (staged->descriptor < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        if (asprintf(&staged->temporary_path, "%s/.reverse-XXXXXX", folder) < 0) {
            staged->temporary_path = NULL;
            return FAIL_NO_MEMORY(error);
        }
        staged->descriptor = mkostemp(staged->temporary_path, O_CLOEXEC);
    }
    staged->exists = staged->descriptor >= 0;
    return staged->exists || FAIL(error, "cannot create a file in %s: %m", folder);
}

static bool put(struct writer *writer, const void *bytes, size_t size, uint64_t offset)
{
    if (!write_sparse(writer->file.descriptor, bytes, size, offset, &writer->file.disk_size))
        return FAIL(writer->error, "cannot write: %m");
    return writer->file.disk_size <= writer->disk_limit ||
           FAIL(writer->error, "it would exceed the quota; delete old dumps, or raise --quota");
}

/* Shortens the segment to what could be read. */
static bool put_memory(struct writer *writer, Elf64_Phdr *segment, uint8_t *buffer)
{
    const struct memory_source *source = &writer->memory;
    for (uint64_t done = 0; done < segment->p_filesz;) {
        if (source->count_zeros)
            done += source->count_zeros(source->context, segment->p_vaddr + done, segment->p_filesz - done);
        size_t wanted = MIN(segment->p_filesz - done, BUFFER_SIZE);
        size_t got = wanted ? source->read(source->context, segment->p_vaddr + done, buffer, wanted) : 0;
        if (!put(writer, buffer, got, segment->p_offset + done))
            return false;
        done += got;
        if (got < wanted)
            segment->p_filesz = done;
    }
    return true;
}

/* The count of more than 65,534 segments stands in a section header. */
static bool put_headers(struct writer *writer, const Elf64_Phdr *segments, size_t count)
{
    bool is_extended = count >= PN_XNUM;
    Elf64_Shdr extension = {.sh_size = 1, .sh_info = count};
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header + sizeof extension,
        .e_shoff = is_extended ? sizeof header : 0,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof *segments,
        .e_phnum = MIN(count, PN_XNUM),
        .e_shentsize = is_extended ? sizeof extension : 0,
        .e_shnum = is_extended,
    };
    return put(writer, &header, sizeof header, 0) &&
           put(writer, &extension, sizeof extension, sizeof header) &&
           put(writer, segments, count * sizeof *segments, header.e_phoff);
}

bool writer_open(struct writer *writer, const char *path, size_t segment_count, uint64_t disk_limit,
                 struct error *error)
{
    writer->disk_limit = disk_limit;
    writer->error = error;
    writer->notes_start = writer->notes_end =
        sizeof(Elf64_Ehdr) + sizeof(Elf64_Shdr) + (segment_count + 1) * sizeof(Elf64_Phdr);
    return staged_create(path, &writer->file, error);
}

void writer_flush(struct writer *writer)
{
    writer->has_failed =
        writer->has_failed || !put(writer, writer->notes.items, writer->notes.count, writer->notes_end);
    writer->notes_end += writer->notes.count;
    writer->notes.count = 0;
}

bool writer_stage(struct writer *writer, struct staged_dump *staged)
{
    size_t count = writer->segments.count + 1;
    AUTO_FREE Elf64_Phdr *segments = calloc(count, sizeof *segments);
    AUTO_FREE uint8_t *buffer = malloc(BUFFER_SIZE);
    if (writer->out_of_memory || !segments || !buffer)
        return FAIL_NO_MEMORY(writer->error);
    writer_flush(writer);
    if (writer->has_failed)
        return false;
    uint64_t offset = writer->notes_end;
    segments[0] = (Elf64_Phdr){PT_NOTE, .p_offset = writer->notes_start,
                               .p_filesz = offset - writer->notes_start, .p_align = 4};
    for (size_t i = 1; i < count; i++) {
        const struct writer_segment *segment = &writer->segments.items[i - 1];
        offset = roundup(offset, PAGE_BYTES);
        segments[i] = (Elf64_Phdr){PT_LOAD, segment->permissions, offset,        segment->address,
                                   0,       segment->stored_size, segment->size, PAGE_BYTES};
        if (!put_memory(writer, &segments[i], buffer))
            return false;
        offset += segments[i].p_filesz;
    }
    if (!put_headers(writer, segments, count))
        return false;
    if (ftruncate(writer->file.descriptor, offset))
        return FAIL(writer->error, "cannot write: %m");
    *staged = writer->file;
    writer->file = (struct staged_dump){0};
    return true;
}

bool staged_publish(struct staged_dump *staged, const char *path, struct error *error)
{
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", staged->descriptor);
    if (staged->temporary_path
            ? renameat2(AT_FDCWD, staged->temporary_path, AT_FDCWD, path, RENAME_NOREPLACE) == 0 ||
                  (errno != EEXIST && link(staged->temporary_path, path) == 0)
            : linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        return true;
    int cause = errno;
    error_set(error,
              cause == EEXIST ? "it exists; delete it, or choose another name" : "cannot create it: %m");
    errno = cause;
    return false;
}

void staged_discard(struct staged_dump *staged)
{
    if (staged->exists && staged->temporary_path)
        unlink(staged->temporary_path);
    if (staged->exists)
        close(staged->descriptor);
    free(staged->temporary_path);
    *staged = (struct staged_dump){0};
}

bool writer_save(struct writer *writer, const char *path, struct error *error)
{
    CLEANUP(staged_discard) struct staged_dump staged = {0};
    if (writer_open(writer, path, writer->segments.count, UINT64_MAX, error) &&
        writer_stage(writer, &staged) && staged_publish(&staged, path, error))
        return true;
    error_prefix(error, "%s", path);
    return false;
}
