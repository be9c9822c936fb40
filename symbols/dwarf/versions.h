/* libdwarf, with all that differs between its versions: those that are named by a date, such as Debian 12's,
 * and the numbered ones that followed. The rest of the code calls it as the numbered ones have it. */
#pragma once

#if __has_include(<libdwarf.h>)
#include <dwarf.h>
#include <libdwarf.h>
#else
#include <libdwarf/dwarf.h>
#include <libdwarf/libdwarf.h>
#endif

#include "dump/core/elf_file.h"

#ifdef DW_LIBDWARF_VERSION_MAJOR
#define close_dwarf(dwarf) dwarf_object_finish(dwarf)
#else
#define close_dwarf(dwarf) dwarf_finish(dwarf, NULL)
#define dwarf_dealloc_ranges dwarf_ranges_dealloc
#define dwarf_dealloc_loc_head_c dwarf_loc_head_c_dealloc
#define dwarf_dealloc_fde_cie_list dwarf_fde_cie_list_dealloc
#define dwarf_get_fde_range(entry, low, length, bytes, ...)                                                  \
    dwarf_get_fde_range(entry, low, length, (Dwarf_Ptr *)(bytes), __VA_ARGS__)
#define dw_offset dw_offset_or_block_len
#endif

/* NULL if the file has none. Its errors are only returned, never printed. Free `source` after closing it. */
Dwarf_Debug begin_dwarf(const struct elf_file *file, void **source);
