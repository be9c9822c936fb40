#include "history/spill.h"

#include <sys/mman.h>

#include "base/util.h"

enum {
    PART_SIZE = 256 << 20,
    USES_BETWEEN_RELEASES = 256, /* each may bring in a few hundred KiB */
};

static struct spilled_part *part_with_room(struct spill *spill, size_t size)
{
    if (spill->parts.count && array_last(&spill->parts).size - array_last(&spill->parts).used >= size)
        return &array_last(&spill->parts);
    if (size > PART_SIZE || !array_reserve(&spill->parts, 1) || (!spill->file && !(spill->file = tmpfile())))
        return NULL;
    void *bytes = mmap(NULL, PART_SIZE, PROT_READ, MAP_SHARED, fileno(spill->file),
                       (off_t)spill->parts.count * PART_SIZE);
    return bytes != MAP_FAILED && array_push(&spill->parts, (struct spilled_part){bytes, PART_SIZE})
               ? &array_last(&spill->parts)
               : NULL;
}

void *spill_keep(struct spill *spill, void *block, size_t size)
{
    struct spilled_part *part = size > spill->room ? part_with_room(spill, size) : NULL;
    if (part && pwrite(fileno(spill->file), block, size,
                       (part - spill->parts.items) * PART_SIZE + (off_t)part->used) == (ssize_t)size) {
        free(block);
        part->used += size;
        return part->bytes + part->used - size;
    }
    spill->room -= MIN(size, spill->room);
    if (array_push(&spill->unspilled, block))
        return block;
    free(block);
    return NULL;
}

void spill_note_use(struct spill *spill)
{
    if (++spill->uses % USES_BETWEEN_RELEASES == 0)
        array_for_each (part, &spill->parts)
            madvise(part->bytes, part->size, MADV_DONTNEED);
}

void spill_close(struct spill *spill)
{
    array_for_each (block, &spill->unspilled)
        free(*block);
    array_for_each (part, &spill->parts)
        munmap(part->bytes, part->size);
    if (spill->file)
        fclose(spill->file);
    array_free(&spill->unspilled);
    array_free(&spill->parts);
}
