#include "dump/core/file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/util.h"
#include "dump/pack/layout.h"

enum {
    BUFFER_SIZE = 1 << 20,
    MEMORY_LIMIT_BITS = 30,
};

#define MAX_UNPACKED_CORE (UINT64_C(1) << 40)
#define MAX_UNPACKED_OTHER (UINT64_C(4) << 30)

static size_t zeros_or_data(const uint8_t *bytes, size_t size, bool zeros)
{
    size_t length = 0;
    for (size_t page; length < size; length += page) {
        page = MIN(size - length, PAGE_BYTES);
        if ((!bytes[length] && !memcmp(bytes + length, bytes + length + 1, page - 1)) != zeros)
            break;
    }
    return length;
}

bool write_sparse(int descriptor, const uint8_t *bytes, size_t size, uint64_t offset, uint64_t *written)
{
    for (size_t at = 0; (at += zeros_or_data(bytes + at, size - at, true)) < size;) {
        for (size_t end = at + zeros_or_data(bytes + at, size - at, false); at < end;) {
            ssize_t done = pwrite(descriptor, bytes + at, end - at, offset + at);
            if (done < 0 && errno != EINTR)
                return false;
            at += MAX(done, 0);
            *written += MAX(done, 0);
        }
    }
    return true;
}

enum progress {
    DAMAGED,
    IN_FRAME,
    BETWEEN_FRAMES,
};

struct unpacker {
    ZSTD_DCtx *zstd;
    LZ4F_dctx *lz4;
    lzma_stream xz;
    struct cursor input;
    uint8_t *buffer;
    uint8_t *output; /* where in it the next step writes */
};

static void unpacker_free(struct unpacker *unpacker)
{
    ZSTD_freeDCtx(unpacker->zstd);
    if (unpacker->lz4)
        LZ4F_freeDecompressionContext(unpacker->lz4);
    lzma_end(&unpacker->xz);
    free(unpacker->buffer);
}

static enum progress step_zstd(struct unpacker *unpacker, size_t *used, size_t *made)
{
    if (!unpacker->zstd &&
        (!(unpacker->zstd = ZSTD_createDCtx()) ||
         ZSTD_isError(ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, MEMORY_LIMIT_BITS))))
        return DAMAGED;
    ZSTD_inBuffer input = {unpacker->input.at, *used, 0};
    ZSTD_outBuffer output = {unpacker->output, *made, 0};
    size_t status = ZSTD_decompressStream(unpacker->zstd, &output, &input);
    *used = input.pos;
    *made = output.pos;
    return ZSTD_isError(status) ? DAMAGED : status ? IN_FRAME : BETWEEN_FRAMES;
}

static enum progress step_lz4(struct unpacker *unpacker, size_t *used, size_t *made)
{
    if (!unpacker->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&unpacker->lz4, LZ4F_VERSION)))
        return DAMAGED;
    size_t status = LZ4F_decompress(unpacker->lz4, unpacker->output, made, unpacker->input.at, used, NULL);
    return LZ4F_isError(status) ? DAMAGED : status ? IN_FRAME : BETWEEN_FRAMES;
}

static enum progress step_xz(struct unpacker *unpacker, size_t *used, size_t *made)
{
    lzma_stream *xz = &unpacker->xz;
    if (!xz->internal && lzma_stream_decoder(xz, 1 << MEMORY_LIMIT_BITS, LZMA_CONCATENATED) != LZMA_OK)
        return DAMAGED;
    xz->next_in = unpacker->input.at;
    xz->avail_in = *used;
    xz->next_out = unpacker->output;
    xz->avail_out = *made;
    lzma_ret status = lzma_code(xz, LZMA_FINISH);
    *used -= xz->avail_in;
    *made -= xz->avail_out;
    return status == LZMA_STREAM_END                       ? BETWEEN_FRAMES
           : status == LZMA_OK || status == LZMA_BUF_ERROR ? IN_FRAME
                                                           : DAMAGED;
}

static const struct compression {
    const char *name, *magic;
    enum progress (*step)(struct unpacker *unpacker, size_t *used, size_t *made);
} compressions[] = {
    {"zstd", "\x28\xb5\x2f\xfd", step_zstd},
    {"zstd", "\x50\x2a\x4d\x18", step_zstd}, /* pzstd starts with a frame to skip */
    {"lz4", "\x04\x22\x4d\x18", step_lz4},
    {"xz", "\xfd\x37\x7a\x58", step_xz},
};

static void list_holes(int descriptor, struct file *file)
{
    enum {
        LARGE_HOLE = 1 << 20,
        MOST_LOOKS = 1 << 14,
    };
    off_t start, end = 0, size = (off_t)file->size;
    for (unsigned i = 0; i < MOST_LOOKS && (start = lseek(descriptor, end, SEEK_HOLE)) >= 0 && start < size;
         i++) {
        end = lseek(descriptor, start, SEEK_DATA);
        end = end < 0 && errno == ENXIO ? size : end;
        if (end - start >= LARGE_HOLE && !array_push(&file->holes, (struct hole_in_file){start, end}))
            return;
    }
}

size_t file_count_zeros(const struct file *file, const uint8_t *bytes)
{
    uint64_t offset = (uintptr_t)bytes - (uintptr_t)file->bytes;
    const struct hole_in_file *hole = array_find_range(&file->holes, offset);
    return hole ? hole->end - offset : 0;
}

static bool map_descriptor(int descriptor, size_t size, struct file *file, struct error *error)
{
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (bytes == MAP_FAILED)
        return FAIL(error, "cannot map it: %m");
    *file = (struct file){bytes, size};
    list_holes(descriptor, file);
    return true;
}

static const struct compression *compression_of(struct cursor bytes)
{
    for (size_t i = 0; i < COUNT_OF(compressions) && bytes.left >= 4; i++)
        if (memcmp(bytes.at, compressions[i].magic, 4) == 0)
            return &compressions[i];
    return NULL;
}

/* Fills the output, unless the input ends first. */
static enum progress unpack_block(const struct compression *compression, struct unpacker *unpacker,
                                  size_t room, size_t *size)
{
    enum progress progress = IN_FRAME;
    *size = 0;
    for (size_t used = 1, made = 0; (used || made) && *size < room && progress != DAMAGED &&
                                    (progress == IN_FRAME || unpacker->input.left);) {
        used = unpacker->input.left;
        made = room - *size;
        unpacker->output = unpacker->buffer + *size;
        progress = compression->step(unpacker, &used, &made);
        cursor_take(&unpacker->input, used);
        *size += made;
    }
    return progress;
}

/* The size that a core's headers give it, so that nothing beyond is unpacked; or 0 if they do not all show.
 */
static uint64_t stated_size(struct cursor start)
{
    struct cursor segments = start;
    Elf64_Ehdr header;
    if (!cursor_read(&start, &header, sizeof header) || header.e_type != ET_CORE ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return 0;
    cursor_take(&segments, header.e_phoff);
    segments = cursor_slice(&segments, header.e_phnum * sizeof(Elf64_Phdr));
    uint64_t size = segments.overrun ? 0 : sizeof header;
    for (Elf64_Phdr segment; cursor_read(&segments, &segment, sizeof segment);)
        size = MAX(size, MIN(segment.p_offset, MAX_UNPACKED_CORE) + MIN(segment.p_filesz, MAX_UNPACKED_CORE));
    return size;
}

bool file_unpack(struct cursor packed, struct file *file, struct error *error)
{
    const struct compression *compression = compression_of(packed);
    if (!compression)
        return FAIL(error, "its compression is damaged; get another copy");
    const char *folder = secure_getenv("TMPDIR") ?: "/var/tmp";
    AUTO_CLOSE int descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor < 0 && (descriptor = memfd_create("unpacked", MFD_CLOEXEC)) < 0)
        return FAIL(error, "cannot make a file in %s to unpack it: %m", folder);
    CLEANUP(unpacker_free) struct unpacker unpacker = {.input = packed, .buffer = malloc(BUFFER_SIZE)};
    if (!unpacker.buffer)
        return FAIL_NO_MEMORY(error);
    uint64_t size = 0, written = 0, stated = 0, limit = MAX_UNPACKED_OTHER;
    enum progress progress = IN_FRAME;
    for (size_t made = BUFFER_SIZE; made == BUFFER_SIZE && (progress == IN_FRAME || unpacker.input.left) &&
                                    (!stated || size < stated + BUFFER_SIZE);) {
        if ((progress = unpack_block(compression, &unpacker, BUFFER_SIZE, &made)) == DAMAGED)
            return FAIL(error, "its %s compression is damaged; get another copy", compression->name);
        struct cursor block = cursor_over(unpacker.buffer, made);
        if (!size && made > SELFMAG && (memcmp(block.at, ELFMAG, SELFMAG) == 0 || is_tar(block))) {
            limit = MAX_UNPACKED_CORE;
            stated = is_tar(block) ? 0 : stated_size(block);
        }
        if (MAX(size + made, stated) > limit)
            return FAIL(error, "it unpacks to more than the limit of %lu GiB", limit >> 30);
        if (!write_sparse(descriptor, block.at, made, size, &written) || ftruncate(descriptor, size += made))
            return FAIL(error, "cannot unpack it in %s: %m; set TMPDIR to a folder with room", folder);
    }
    return map_descriptor(descriptor, size, file, error);
}

/* It looks before it opens, since a dump may name a device that acts on being opened. */
bool file_map(const char *path, struct file *file, struct error *error)
{
    struct stat status;
    *file = (struct file){0};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL(error, S_ISDIR(status.st_mode) ? "it is a folder; name a file"
                                                   : "it is not a regular file; copy its contents to one");
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0 || fstat(descriptor, &status))
        return FAIL(error, "cannot open it: %m");
    return map_descriptor(descriptor, status.st_size, file, error);
}

bool file_open(const char *path, struct file *file, struct error *error)
{
    bool is_open = file_map(path, file, error);
    if (compression_of(cursor_over(file->bytes, file->size))) {
        CLEANUP(file_close) struct file packed = *file;
        *file = (struct file){0};
        is_open = file_unpack(cursor_over(packed.bytes, packed.size), file, error);
    }
    if (!is_open)
        error_prefix(error, "%s", path);
    return is_open;
}

bool file_is_pack(const char *path)
{
    struct error ignored;
    CLEANUP(file_close) struct file file;
    file_map(path, &file, &ignored);
    struct cursor start = cursor_over(file.bytes, file.size);
    const struct compression *compression = compression_of(start);
    CLEANUP(unpacker_free) struct unpacker unpacker = {.input = start, .buffer = malloc(TAR_BLOCK)};
    if (compression && unpacker.buffer) {
        unpack_block(compression, &unpacker, TAR_BLOCK, &start.left);
        start.at = unpacker.buffer;
    }
    return is_tar(start);
}

uint8_t *file_allocate(size_t size, struct file *file)
{
    uint8_t *bytes =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    *file = (struct file){bytes, size};
    return bytes;
}

void file_close(struct file *file)
{
    array_free(&file->holes);
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    *file = (struct file){0};
}
