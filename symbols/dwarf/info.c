/* The caches of a module's debug information. */
#include <stdarg.h>
#include <stdio.h>

#include "symbols/dwarf/entry.h"

struct debug_info *debug_info_of(struct symbols *symbols, const struct dump_module *module)
{
    struct module_symbols *found = module ? symbols_of(symbols, module) : NULL;
    if (!found || found->debug_info)
        return found ? found->debug_info : NULL;
    find_units(found);
    AUTO_FREE struct debug_info *info = found->units.count ? calloc(1, sizeof *info) : NULL;
    if (!info || !(info->units = calloc(found->units.count, sizeof *info->units)))
        return NULL;
    info->symbols = found;
    info->module = module;
    return found->debug_info = TAKE(info);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    for (size_t i = 0; i < info->symbols->units.count; i++) {
        array_free(&info->units[i].ranges);
        array_free(&info->units[i].files);
    }
    array_for_each (block, &info->owned)
        free(*block);
    array_free(&info->owned);
    array_free(&info->files);
    array_free(&info->cached);
    array_free(&info->globals);
    map_free(&info->cache);
    free(info->units);
    free(info);
}

const struct dump_module *debug_info_module(const struct debug_info *info)
{
    return info->module;
}

void *debug_own(struct debug_info *info, void *block)
{
    if (block && array_push(&info->owned, block))
        return block;
    free(block);
    return NULL;
}

const char *debug_text(struct debug_info *info, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return (length < 0 ? NULL : debug_own(info, text)) ?: "";
}

uint64_t debug_key(struct debug_info *info, enum cached_kind kind, struct entry_place place)
{
    size_t file = 0;
    while (file < info->files.count && info->files.items[file] != place.dwarf)
        file++;
    if (file == info->files.count && !array_push(&info->files, place.dwarf))
        return 0;
    return (uint64_t)(file + 1) << 43 | place.offset << 3 | place.is_info << 2 | kind;
}

void *debug_recall(const struct debug_info *info, uint64_t key)
{
    uint32_t index = map_get(&info->cache, key);
    return index ? info->cached.items[index - 1] : NULL;
}

void *debug_remember(struct debug_info *info, uint64_t key, void *thing)
{
    if (key && thing && array_push(&info->cached, thing))
        map_put(&info->cache, key, info->cached.count);
    return thing;
}
