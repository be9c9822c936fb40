/* libdwarf reads sections that are compressed with zlib. For zstd, it gets a copy of the file with them
 * unpacked at its end. */
#include <zstd.h>

#include "base/util.h"
#include "dump/core/elf_file.h"

#define MAX_EXPANDED_SIZE (UINT64_C(16) << 30)

enum {
    COMPRESSED_WITH_ZSTD = 2
};

/* The section's frames, or nothing. */
static struct cursor zstd_frames(const struct file *file, const Elf64_Shdr *section, uint64_t *size)
{
    struct cursor whole = cursor_over(file->bytes, file->size);
    cursor_take(&whole, section->sh_offset);
    struct cursor frames = cursor_slice(&whole, section->sh_size);
    Elf64_Chdr header;
    bool is_zstd = section->sh_flags & SHF_COMPRESSED && cursor_read(&frames, &header, sizeof header) &&
                   header.ch_type == COMPRESSED_WITH_ZSTD && header.ch_size < MAX_EXPANDED_SIZE;
    *size = is_zstd ? header.ch_size : 0;
    return is_zstd ? frames : (struct cursor){0};
}

bool elf_file_expand(const struct elf_file *file, struct elf_file *expanded)
{
    const struct file *original = &file->file;
    struct cursor whole = cursor_over(original->bytes, original->size), start = whole;
    Elf64_Ehdr header;
    cursor_read(&start, &header, sizeof header);
    cursor_take(&whole, header.e_shoff);
    const struct cursor sections = cursor_slice(&whole, header.e_shnum * sizeof(Elf64_Shdr));
    uint64_t end = original->size, size;
    Elf64_Shdr section;
    for (struct cursor rest = sections; cursor_read(&rest, &section, sizeof section); end += size)
        zstd_frames(original, &section, &size);
    uint8_t *bytes =
        end > original->size && end < MAX_EXPANDED_SIZE ? file_allocate(end, &expanded->file) : NULL;
    if (!bytes)
        return false;
    memcpy(bytes, original->bytes, end = original->size);
    for (struct cursor rest = sections; cursor_read(&rest, &section, sizeof section); end += size) {
        struct cursor frames = zstd_frames(original, &section, &size);
        if (!size)
            continue;
        section.sh_size = ZSTD_decompress(bytes + end, size, frames.at, frames.left) == size ? size : 0;
        section.sh_offset = end;
        section.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        memcpy(bytes + (rest.at - original->bytes) - sizeof section, &section, sizeof section);
    }
    return elf_file_borrow(bytes, expanded->file.size, expanded);
}
