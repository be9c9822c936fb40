/* What libdwarf does not get right in a split unit. */
#include "symbols/dwarf/entry.h"

enum {
    LISTS_HEADER_SIZE = 12
};

static uint64_t indexed_address(struct entry entry, struct cursor *list)
{
    Dwarf_Addr address = 0;
    if (dwarf_debug_addr_index_to_addr(entry.die, cursor_uleb128(list), &address, ERROR_PLACE) != DW_DLV_OK)
        *list = (struct cursor){.overrun = true};
    return address;
}

void split_entry_ranges(struct entry entry, const struct split_unit *split, uint64_t index,
                        void (*add)(void *context, struct code_range range), void *context)
{
    struct cursor list = split->range_lists;
    cursor_take(&list, LISTS_HEADER_SIZE);
    struct cursor offsets = list;
    cursor_take(&offsets, 4 * index);
    cursor_take(&list, cursor_uint(&offsets, 4));
    for (uint64_t kind, base = split->base;
         !offsets.overrun && (kind = cursor_uint(&list, 1)) != DW_RLE_end_of_list;) {
        if (kind == DW_RLE_base_addressx) {
            base = indexed_address(entry, &list);
            continue;
        }
        if (kind > DW_RLE_offset_pair)
            return;
        uint64_t start =
            kind == DW_RLE_offset_pair ? base + cursor_uleb128(&list) : indexed_address(entry, &list);
        uint64_t end = kind == DW_RLE_startx_endx
                           ? indexed_address(entry, &list)
                           : (kind == DW_RLE_offset_pair ? base : start) + cursor_uleb128(&list);
        if (!list.overrun)
            add(context, (struct code_range){start, end});
    }
}

bool split_location_range(struct entry entry, unsigned kind, uint64_t *base, struct code_range *range)
{
    Dwarf_Addr start = 0, end = 0;
    if (kind == DW_LLE_offset_pair) {
        *range = (struct code_range){*base + range->start, *base + range->end};
        return true;
    }
    if (kind == DW_LLE_end_of_list || kind > DW_LLE_offset_pair)
        return kind == DW_LLE_default_location;
    if (dwarf_debug_addr_index_to_addr(entry.die, range->start, &start, ERROR_PLACE) != DW_DLV_OK ||
        (kind == DW_LLE_startx_endx &&
         dwarf_debug_addr_index_to_addr(entry.die, range->end, &end, ERROR_PLACE) != DW_DLV_OK))
        return false;
    *base = kind == DW_LLE_base_addressx ? start : *base;
    *range = (struct code_range){start, kind == DW_LLE_startx_endx ? end : start + range->end};
    return kind != DW_LLE_base_addressx;
}

uint64_t split_thread_local_offset(struct entry entry, uint64_t stated)
{
    const struct file *file = &entry.info->symbols->file->file;
    struct cursor headers = image_program_headers(cursor_over(file->bytes, file->size));
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);)
        if (segment.p_type == PT_TLS && stated >= segment.p_memsz &&
            stated - segment.p_vaddr < segment.p_memsz)
            return stated - segment.p_vaddr;
    return stated;
}
