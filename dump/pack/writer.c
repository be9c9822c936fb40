#include "dump/pack/writer.h"

#include <errno.h>
#include <zstd.h>

#include "base/util.h"
#include "dump/core/file.h"
#include "dump/pack/layout.h"
#include "dump/pack/libarchive.h"

struct pack_writer {
    const char *path;
    struct error *error;
    struct libarchive library;
    struct archive *archive;
    ZSTD_CCtx *zstd;
    struct staged_dump staged;
    uint64_t size, member_count;
    bool refuses_output;
    uint8_t buffer[1 << 17];
};

/* The zstd filter of Debian 12's libarchive writes no checksum. */
static bool compress(struct pack_writer *writer, const void *bytes, size_t size, ZSTD_EndDirective step)
{
    ZSTD_inBuffer input = {bytes, size, 0};
    for (size_t left = 1; input.pos < size || (step == ZSTD_e_end && left);) {
        ZSTD_outBuffer output = {writer->buffer, sizeof writer->buffer, 0};
        if (ZSTD_isError(left = ZSTD_compressStream2(writer->zstd, &output, &input, step)))
            return FAIL_NO_MEMORY(writer->error);
        if (!write_sparse(writer->staged.descriptor, writer->buffer, output.pos, writer->size,
                          &writer->staged.disk_size) ||
            ftruncate(writer->staged.descriptor, writer->size += output.pos))
            return FAIL(writer->error, "cannot write: %m");
    }
    return true;
}

static la_ssize_t take_output(struct archive *archive UNUSED, void *context, const void *bytes, size_t size)
{
    struct pack_writer *writer = context;
    return !writer->refuses_output && compress(writer, bytes, size, ZSTD_e_continue) ? (la_ssize_t)size : -1;
}

static bool start(struct pack_writer *writer)
{
    const struct libarchive *library = &writer->library;
    if (!libarchive_load(&writer->library, writer->error) ||
        !staged_create(writer->path, &writer->staged, writer->error))
        return false;
    /* From here on that is why libarchive fails, unless `compress` gives another cause. */
    error_set(writer->error, "out of memory");
    return (writer->zstd = ZSTD_createCCtx()) &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, true)) &&
           (writer->archive = library->write_new()) && !library->write_set_format_gnutar(writer->archive) &&
           !library->write_set_bytes_per_block(writer->archive, 0) &&
           !library->write_open(writer->archive, writer, NULL, take_output, NULL);
}

struct pack_writer *pack_writer_open(const char *path, struct error *error)
{
    struct pack_writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        error_set(error, "out of memory");
        return NULL;
    }
    writer->path = path;
    writer->error = error;
    if (start(writer))
        return writer;
    pack_writer_close(writer);
    return NULL;
}

static bool put_header(struct pack_writer *writer, const char *name, uint64_t size)
{
    const struct libarchive *library = &writer->library;
    struct archive_entry *entry = library->entry_new();
    if (!entry)
        return false;
    library->entry_copy_pathname(entry, name);
    library->entry_set_mode(entry, AE_IFREG | 0600);
    library->entry_set_size(entry, size);
    bool is_put = library->write_header(writer->archive, entry) >= ARCHIVE_WARN;
    library->entry_free(entry);
    return is_put;
}

/* Without `bytes`, zeros. */
static bool put_data(struct pack_writer *writer, const uint8_t *bytes, uint64_t size)
{
    static const uint8_t zeros[16 * PAGE_BYTES];
    for (uint64_t at = 0; at < size; at += sizeof zeros)
        if (writer->library.write_data(writer->archive, bytes ? bytes + at : zeros,
                                       MIN(size - at, sizeof zeros)) < 0)
            return false;
    return true;
}

bool pack_writer_add(struct pack_writer *writer, const char *name, struct cursor bytes, int descriptor)
{
    if (++writer->member_count > MAX_PACKED_FILES)
        return FAIL(writer->error, "it needs more than the limit of %d files", MAX_PACKED_FILES);
    if (!put_header(writer, name, bytes.left))
        return false;
    /* Reading a hole would fill memory with its zeros. */
    for (uint64_t at = 0; at < bytes.left;) {
        off_t found = lseek(descriptor, at, SEEK_DATA);
        uint64_t data = found >= 0 ? MIN((uint64_t)found, bytes.left) : errno == ENXIO ? bytes.left : at;
        uint64_t end = MIN((uint64_t)lseek(descriptor, data, SEEK_HOLE), bytes.left);
        if (!put_data(writer, NULL, data - at) || !put_data(writer, bytes.at + data, end - data))
            return false;
        at = end;
    }
    return true;
}

bool pack_writer_stage(struct pack_writer *writer, struct staged_dump *staged)
{
    if (writer->library.write_close(writer->archive) || !compress(writer, NULL, 0, ZSTD_e_end))
        return false;
    *staged = writer->staged;
    writer->staged = (struct staged_dump){0};
    return true;
}

void pack_writer_close(struct pack_writer *writer)
{
    if (!writer)
        return;
    /* Freeing would otherwise pad an unfinished member to its size. */
    writer->refuses_output = true;
    if (writer->archive)
        writer->library.write_free(writer->archive);
    ZSTD_freeCCtx(writer->zstd);
    staged_discard(&writer->staged);
    free(writer);
}
