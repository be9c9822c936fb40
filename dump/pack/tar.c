#include "dump/pack/tar.h"

#include <endian.h>
#include <stdio.h>

#include "base/util.h"

enum {
    REGULAR_FILE = '0',
    FOLDER = '5',
    LONG_NAME = 'L',     /* its contents name the next member */
    BINARY_NUMBER = 0x80 /* in a field's first byte */
};

struct header {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8];
    char kind, link[100], magic[8], unused[247];
};

bool is_tar(struct cursor bytes)
{
    return bytes.left >= TAR_BLOCK && memcmp(bytes.at + offsetof(struct header, magic), "ustar", 5) == 0;
}

static uint64_t size_of(const struct header *header)
{
    char digits[sizeof header->size + 1] = "";
    uint64_t binary;
    memcpy(digits, header->size, sizeof header->size);
    memcpy(&binary, header->size + sizeof header->size - sizeof binary, sizeof binary);
    return digits[0] & BINARY_NUMBER ? be64toh(binary) : strtoull(digits, NULL, 8);
}

bool tar_next(struct cursor *archive, struct tar_member *member)
{
    struct cursor long_name = {0};
    for (struct header header; cursor_read(archive, &header, sizeof header) && header.name[0];) {
        member->bytes = cursor_slice(archive, size_of(&header));
        cursor_take(archive, -member->bytes.left % TAR_BLOCK);
        if (header.kind == LONG_NAME) {
            long_name = member->bytes;
            continue;
        }
        struct cursor name = long_name.left ? long_name : cursor_over(header.name, sizeof header.name);
        archive->overrun |= name.left > MAX_TAR_NAME || !is_tar(cursor_over(&header, sizeof header));
        snprintf(member->name, sizeof member->name, "%.*s", (int)MIN(name.left, MAX_TAR_NAME), name.at);
        member->is_file = header.kind == REGULAR_FILE;
        member->is_folder = header.kind == FOLDER;
        return !archive->overrun;
    }
    return false;
}

static bool add_block(byte_array *into, char kind, const char *name, uint64_t size)
{
    struct header header = {
        .mode = "0000600", .owner = "0", .group = "0", .time = "0", .kind = kind, .magic = "ustar  "};
    memcpy(header.name, name, MIN(strlen(name), sizeof header.name));
    uint64_t binary = htobe64(size);
    if (size >> 33) {
        header.size[0] = (char)BINARY_NUMBER;
        memcpy(header.size + sizeof header.size - sizeof binary, &binary, sizeof binary);
    } else {
        snprintf(header.size, sizeof header.size, "%011lo", size & low_bits(33));
    }
    unsigned sum = sizeof header.checksum * ' ';
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum & 0777777);
    return array_append(into, &header, sizeof header);
}

bool tar_add_header(byte_array *into, const char *name, uint64_t size)
{
    static const uint8_t zeros[TAR_BLOCK];
    size_t length = strlen(name) + 1;
    if (length > sizeof((struct header){0}.name) &&
        !(add_block(into, LONG_NAME, "././@LongLink", length) && array_append(into, name, length) &&
          array_append(into, zeros, -length % TAR_BLOCK)))
        return false;
    return add_block(into, REGULAR_FILE, name, size);
}
