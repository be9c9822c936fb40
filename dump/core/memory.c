/* Memory at the time of the dump, and code at any time. */
#include <zstd.h>

#include "base/util.h"
#include "dump/contents.h"

/* What lies beyond it reads as unknown. */
#define MAX_UNPACKED_CODE (UINT64_C(4) << 30)

static const uint8_t *within(struct cursor bytes, uint64_t offset, size_t *size)
{
    if (offset >= bytes.left)
        return NULL;
    *size = bytes.left - offset;
    return bytes.at + offset;
}

const uint8_t *packed_at(struct dump *dump, struct packed_bytes *packed, uint64_t address, size_t *size)
{
    uint64_t length = packed->note.length, offset = address - packed->note.address;
    if (offset >= length)
        return NULL;
    if (!packed->bytes && packed->frame.left && dump->unpacked_size + length <= MAX_UNPACKED_CODE) {
        dump->unpacked_size += length;
        packed->bytes = malloc(length);
        if (packed->bytes &&
            ZSTD_decompress(packed->bytes, length, packed->frame.at, packed->frame.left) != length)
            free(TAKE(packed->bytes));
        packed->frame.left = 0;
    }
    return packed->bytes ? within(cursor_over(packed->bytes, length), offset, size) : NULL;
}

static const uint8_t *in_module(const struct dump *dump, uint64_t address, size_t *size)
{
    const struct dump_region *region = dump_region_at(dump, address);
    const struct dump_module *module = dump_module_at(dump, address);
    if (!region || !module || !(region->flags & REGION_IMAGE))
        return NULL;
    const struct file *file = &dump->module_files.items[module - dump->modules.items].file;
    const uint8_t *bytes =
        within(cursor_over(file->bytes, file->size), region->file_offset + (address - region->start), size);
    if (bytes)
        *size = MIN(*size, region->end - address);
    return bytes;
}

bool dump_is_as_in_file(const struct dump *dump, uint64_t address)
{
    const struct segment *segment = array_find_range(&dump->segments, address);
    return !segment || address - segment->start >= segment->bytes.left;
}

const uint8_t *dump_memory(struct dump *dump, uint64_t address, size_t *size)
{
    const struct segment *segment = array_find_range(&dump->segments, address);
    const uint8_t *bytes = segment ? within(segment->bytes, address - segment->start, size) : NULL;
    if (bytes)
        return bytes;
    size_t after = FIRST_WHERE(i, dump->images.count, dump->images.items[i].note.address > address);
    if (after && (bytes = packed_at(dump, &dump->images.items[after - 1], address, size)))
        return bytes;
    return in_module(dump, address, size);
}

size_t dump_count_zeros(const struct dump *dump, const uint8_t *bytes)
{
    return file_count_zeros(&dump->file, bytes);
}

bool dump_writable_memory(const struct dump *dump, size_t *next, uint64_t *address, const uint8_t **bytes,
                          size_t *size)
{
    while (*next < dump->segments.count) {
        const struct segment *segment = &dump->segments.items[(*next)++];
        *address = segment->start;
        if (segment->permissions & PF_W && (*bytes = within(segment->bytes, 0, size)))
            return true;
    }
    return false;
}

size_t dump_read(struct dump *dump, uint64_t address, void *into, size_t size)
{
    size_t done = 0, available;
    for (const uint8_t *bytes; done < size && (bytes = dump_memory(dump, address + done, &available));
         done += available)
        memcpy((uint8_t *)into + done, bytes, available = MIN(available, size - done));
    return done;
}

size_t dump_read_unloaded(const struct dump *dump, const struct dump_module *module, uint64_t address,
                          void *into, size_t size)
{
    const struct file *file = &dump->module_files.items[module->number].file;
    struct cursor whole = cursor_over(file->bytes, file->size), headers = image_program_headers(whole);
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        /* Whole pages are mapped. */
        uint64_t lead = segment.p_offset % PAGE_BYTES,
                 offset = address - module->bias - segment.p_vaddr + lead;
        uint64_t length = roundup(lead + segment.p_filesz, PAGE_BYTES);
        size_t available;
        const uint8_t *bytes = within(whole, segment.p_offset - lead + offset, &available);
        if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) && offset < length && bytes) {
            memcpy(into, bytes, size = MIN(size, MIN(available, length - offset)));
            return size;
        }
    }
    return 0;
}

bool dump_read_initial(const struct dump *dump, const struct dump_module *module, uint64_t address,
                       uint64_t *value)
{
    const struct file *file = &dump->module_files.items[module->number].file;
    struct cursor whole = cursor_over(file->bytes, file->size), headers = image_program_headers(whole);
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        uint64_t offset = address - module->bias - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W) || offset >= segment.p_memsz)
            continue;
        *value = 0;
        size_t available, size = MIN(sizeof *value, segment.p_filesz - MIN(offset, segment.p_filesz));
        const uint8_t *bytes = within(whole, segment.p_offset + offset, &available);
        return !size || (bytes && available >= size && memcpy(value, bytes, size));
    }
    return false;
}

/* The first stretch of old code that could reach `address`. */
static size_t first_old_code(const struct dump *dump, uint64_t address)
{
    uint64_t lowest = address - MIN(address, dump->longest_code);
    return FIRST_WHERE(i, dump->code.count, dump->code.items[i].note.address >= lowest);
}

bool dump_has_old_code(const struct dump *dump, uint64_t start, uint64_t end)
{
    for (size_t i = first_old_code(dump, start);
         i < dump->code.count && dump->code.items[i].note.address < end; i++)
        if (dump->code.items[i].note.address + dump->code.items[i].note.length > start)
            return true;
    size_t next = FIRST_WHERE(i, dump->vacated.count, dump->vacated.items[i].end > start);
    return next < dump->vacated.count && dump->vacated.items[next].start < end;
}

bool code_changes_between(const struct dump *dump, uint64_t address, uint32_t first, uint32_t last)
{
    for (size_t i = first_old_code(dump, address);
         first < last && i < dump->code.count && dump->code.items[i].note.address <= address; i++) {
        const struct note_bytes *note = &dump->code.items[i].note;
        if (address - note->address < note->length && note->last_generation >= first &&
            note->last_generation < last)
            return true;
    }
    return false;
}

bool dump_code_was_replaced(const struct dump *dump, uint32_t generation, uint64_t address)
{
    for (size_t i = first_old_code(dump, address);
         i < dump->code.count && dump->code.items[i].note.address <= address; i++) {
        const struct note_bytes *note = &dump->code.items[i].note;
        if (address - note->address < note->length && generation >= note->first_generation &&
            generation <= note->last_generation && note->last_generation != GENERATION_CURRENT)
            return true;
    }
    return false;
}

/* Like dump_memory. It cuts `size` short where other code may begin. */
static const uint8_t *code_at(struct dump *dump, uint32_t generation, uint64_t address, size_t *size)
{
    struct packed_bytes *best = NULL;
    size_t next = first_old_code(dump, address), available = 0;
    for (; next < dump->code.count && dump->code.items[next].note.address <= address; next++) {
        struct packed_bytes *packed = &dump->code.items[next];
        const struct note_bytes *note = &packed->note;
        if (address - note->address < note->length && generation >= note->first_generation &&
            generation <= note->last_generation &&
            (!best || note->last_generation < best->note.last_generation ||
             (note->last_generation == best->note.last_generation && (best->frame.left || best->bytes))))
            best = packed;
    }
    if (next < dump->code.count)
        *size = MIN(*size, dump->code.items[next].note.address - address);
    const uint8_t *bytes =
        best ? packed_at(dump, best, address, &available) : dump_memory(dump, address, &available);
    *size = MIN(*size, available);
    return bytes;
}

size_t dump_read_code(struct dump *dump, uint32_t generation, uint64_t address, void *into, size_t size)
{
    size_t done = 0;
    while (done < size) {
        size_t part = size - done;
        const uint8_t *bytes = code_at(dump, generation, address + done, &part);
        if (!bytes)
            break;
        memcpy((uint8_t *)into + done, bytes, part);
        done += part;
    }
    return done;
}
