#include "solver/reproduce/remnants.h"

#include "base/util.h"
#include "linux/malloc_chunk.h"

enum {
    SHORTEST_TEXT = 3,
    SHORTEST_FOREIGN_TEXT = 16,
    POINTER_BYTES = 6,
    LARGEST_REMNANT = 1 << 26,
    MOST_REMNANTS = 1 << 12,
    MOST_SCANNED = 1 << 30,
    STREAM_MAGIC = 0xfbad,
    STREAM_NO_READS = 4,
};

/* How glibc's FILE begins. */
struct stream {
    uint32_t flags;
    uint64_t read_next, read_end, unused[4], buffer_start, buffer_end, more[5];
    int descriptor;
};

struct scan {
    struct dump *dump;
    remnant_list *remnants;
    uint64_t text_start, first_line_end, last_line_end;
    bool lacks_memory;
    bool has_high_bytes;
};

static void keep_best(remnant_list *remnants)
{
    array_sort(remnants, compare_leading_numbers);
    remnants->count = MIN(remnants->count, MOST_REMNANTS);
}

static void keep(struct scan *scan, struct remnant remnant)
{
    if (!remnant.size || remnant.size > LARGEST_REMNANT)
        return;
    if (scan->remnants->count == 2 * (size_t)MOST_REMNANTS)
        keep_best(scan->remnants);
    scan->lacks_memory |= !array_push(scan->remnants, remnant);
}

static void add(struct scan *scan, uint64_t start, uint64_t end, uint64_t weight)
{
    keep(scan, (struct remnant){~weight, start, end - start});
}

/* A stream that has met its end has forgotten its length, but the allocator knows that of its buffer. One
 * that is unbuffered holds only a byte. */
static void add_stream(struct scan *scan, uint64_t address)
{
    struct stream stream;
    if (dump_read(scan->dump, address, &stream, sizeof stream) != sizeof stream ||
        stream.flags & STREAM_NO_READS || stream.read_end > stream.buffer_end ||
        stream.buffer_end - stream.buffer_start <= 1)
        return;
    uint64_t start = stream.buffer_start, end = stream.read_end;
    uint8_t byte = 0;
    /* After a short read, the rest of the buffer still holds what came just before. */
    if (end > start && dump_read(scan->dump, stream.buffer_end - 1, &byte, 1) && byte)
        keep(scan, (struct remnant){1, start, stream.buffer_end - start, end - start});
    if (end == start && stream.buffer_end - start <= LARGEST_REMNANT) {
        byte = 0;
        for (end = stream.buffer_end; end > start && dump_read(scan->dump, end - 1, &byte, 1) && !byte;)
            end--;
    }
    keep(scan, (struct remnant){0, start, end - start, .is_stdin = stream.descriptor == STDIN_FILENO});
}

static uint64_t word_at(const struct scan *scan, uint64_t address)
{
    uint64_t word = 0;
    dump_read(scan->dump, address, &word, sizeof word);
    return word;
}

/* The bytes of a pointer, or of any number, may look like text. */
static bool is_number(const struct scan *scan, uint64_t start, uint64_t end)
{
    return (scan->has_high_bytes && end - start < SHORTEST_FOREIGN_TEXT) ||
           (end % 8 == POINTER_BYTES && end - start <= POINTER_BYTES &&
            dump_region_at(scan->dump, word_at(scan, end - POINTER_BYTES)));
}

/* A buffer seldom begins or ends with a line, and freeing it overwrites its start. */
static void end_text(struct scan *scan, uint64_t end)
{
    uint64_t start = scan->text_start, size = end - start;
    if (size > 1 && size < LONGEST_LINE && scan->first_line_end == end && !(uint8_t)word_at(scan, end) &&
        start % 8 == 0 && !is_number(scan, start, end)) {
        keep(scan, (struct remnant){~(uint64_t)LONGEST_LINE, start, size, .is_line = true});
    } else if (size >= SHORTEST_TEXT && !is_number(scan, start, end)) {
        uint64_t weight = scan->last_line_end ? 4 * size : size;
        add(scan, start, end, weight + 2);
        if (scan->last_line_end && scan->last_line_end < end)
            add(scan, start, scan->last_line_end, weight + 1);
        add(scan, scan->first_line_end, scan->last_line_end, weight);
        /* The size field before a block may look like text. */
        if (start % CHUNK_ALIGNMENT && size > CHUNK_ALIGNMENT)
            add(scan, roundup(start, CHUNK_ALIGNMENT), end, weight);
    }
    *scan = (struct scan){scan->dump, scan->remnants, end + 1, .lacks_memory = scan->lacks_memory};
}

static bool is_text(uint8_t byte)
{
    return byte >= ' ' ? byte != 0x7f && byte < 0xf8 : byte >= '\t' && byte <= '\r';
}

static void scan_range(struct scan *scan, uint64_t start, uint64_t end)
{
    uint8_t page[PAGE_BYTES];
    scan->text_start = start;
    for (uint64_t at = start; at < end; at += sizeof page) {
        size_t size = dump_read(scan->dump, at, memset(page, 0, sizeof page), MIN(sizeof page, end - at));
        for (size_t i = 0; i < sizeof page; i++) {
            if (i % 8 == 0 && i + 8 <= size && (page[i + 3] << 8 | page[i + 2]) == STREAM_MAGIC)
                add_stream(scan, at + i);
            if (!is_text(page[i])) {
                end_text(scan, at + i);
            } else if (page[i] >= 0x80) {
                scan->has_high_bytes = true;
            } else if (page[i] == '\n') {
                scan->last_line_end = at + i + 1;
                scan->first_line_end = scan->first_line_end ?: scan->last_line_end;
            }
        }
    }
    end_text(scan, MAX(end, scan->text_start));
}

bool find_remnants(struct dump *dump, uint64_t first_stack_pointer, remnant_list *remnants)
{
    struct scan scan = {dump, remnants};
    size_t count;
    const struct dump_region *regions = dump_regions(dump, &count);
    uint64_t left = MOST_SCANNED;
    for (const struct dump_region *region = regions; region < regions + count; region++) {
        bool is_first_stack = region == dump_region_at(dump, first_stack_pointer);
        uint64_t size = MIN((is_first_stack ? first_stack_pointer : region->end) - region->start, left);
        if (!(region->flags & REGION_READ) || region->flags & (REGION_IMAGE | REGION_EXECUTE))
            continue;
        scan_range(&scan, region->start, region->start + size);
        left -= size;
    }
    keep_best(remnants);
    return !scan.lacks_memory;
}

bool read_remnant(struct dump *dump, const struct remnant *remnant, byte_array *bytes)
{
    if (!array_reserve(bytes, remnant->size))
        return false;
    bytes->count += dump_read(dump, remnant->address + remnant->turn, bytes->items + bytes->count,
                              remnant->size - remnant->turn);
    bytes->count += dump_read(dump, remnant->address, bytes->items + bytes->count, remnant->turn);
    return true;
}

bool mend_list(const byte_array *text, byte_array *list)
{
    size_t start = 0, end = 0, depth = 0, count = 0;
    for (size_t i = 0; i < text->count; i++) {
        uint8_t byte = text->items[i];
        if (byte == '{' || byte == '[') {
            start = depth++ || count ? start : i;
        } else if ((byte == '}' || byte == ']') && depth) {
            end = --depth ? end : i + 1;
            count += !depth;
        } else if (byte == '}' || (byte == ']' && text->count - i > end - start)) {
            count = 0; /* what came before lay within an item */
        }
    }
    return count < 2 || (array_push(list, '[') && array_append(list, text->items + start, end - start) &&
                         array_push(list, ']'));
}
