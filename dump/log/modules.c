#include "dump/log/modules.h"

#include "base/util.h"
#include "dump/core/locate.h"

#define NO_MODULE UINT32_MAX

/* The code of one file at one place, from one step until another. */
struct stay {
    const struct replayed_mapping *code;
    uint64_t end_step;
};

typedef ARRAY(struct stay) stay_array;

static uint64_t place_of(const struct replayed_mapping *mapping)
{
    return mapping->start - mapping->offset;
}

static const char *build_id_in_page(struct dump *dump, struct cursor page)
{
    char text[BUILD_ID_TEXT_SIZE] = "";
    struct cursor headers = image_program_headers(page);
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        struct cursor notes = page;
        if (segment.p_type == PT_NOTE && cursor_take(&notes, segment.p_offset))
            notes_find_build_id(cursor_slice(&notes, MIN(segment.p_filesz, notes.left)), text);
    }
    return dump_text(dump, "%s", text);
}

static bool has_same_file(const struct dump_module *a, const struct dump_module *b)
{
    int length = length_without_deleted(a->path);
    return length == length_without_deleted(b->path) && strncmp(a->path, b->path, length) == 0 &&
           strcmp(a->build_id, b->build_id) == 0;
}

static bool add_unloaded(struct dump *dump, struct dump_module module, struct cursor page)
{
    CLEANUP(samples_free) struct samples samples = {0};
    if (!module.build_id[0] && !array_push(&samples.list, (struct sample){0, page}))
        return false;
    struct elf_file file = {0};
    locate_module(dump, &module, "", &samples, &file);
    if (array_reserve(&dump->unloaded, 1) && array_push(&dump->module_files, file)) {
        dump->unloaded.items[dump->unloaded.count++] = module;
        return !module.problem || array_push(&dump->warnings, module.problem);
    }
    elf_file_close(&file);
    return false;
}

/* Finds the module that is the file at that place, or with `start` 0 at any; or adds it. There is none unless
 * the file is a binary. */
static bool find_or_add(struct dump *dump, const struct replayed_mapping *code, uint32_t *number)
{
    uint8_t bytes[PAGE_BYTES];
    uint64_t size = sizeof bytes;
    *number = NO_MODULE;
    if (code->file - 1 >= dump->log.paths.count || !log_read_file(dump, code->file, 0, bytes, &size))
        return true;
    struct cursor page = cursor_over(bytes, size), headers = image_program_headers(page);
    if (!headers.left)
        return true;
    struct dump_module module = {.path = dump->log.paths.items[code->file - 1],
                                 .build_id = build_id_in_page(dump, page),
                                 .start = code->start ? image_base(code->start, code->offset, headers) : 0,
                                 .number = dump->module_files.count,
                                 .is_unloaded = true,
                                 .is_transient = true};
    measure_module(&module, headers);
    const struct dump_module *other;
    for (size_t i = 0; (other = dump_module_numbered(dump, i)); i++) {
        /* Without a build id, the file may have changed before it was loaded for good. */
        bool is_told_apart = module.build_id[0] || other->is_unloaded || !code->start;
        if (is_told_apart && (!code->start || other->start == module.start) &&
            has_same_file(other, &module)) {
            *number = i;
            return true;
        }
    }
    if (dump->unloaded.count >= MAX_MODULES)
        return true;
    *number = module.number;
    return add_unloaded(dump, module, page);
}

bool dump_add_logged_binaries(struct dump *dump)
{
    for (uint32_t file = 1; file <= dump->log.paths.count; file++)
        if (!find_or_add(dump, &(struct replayed_mapping){.file = file}, &(uint32_t){0}))
            return false;
    return true;
}

/* A stay ends when something else takes the place of its first page of code. */
static bool list_stays(const struct survey *survey, stay_array *stays)
{
    ARRAY(size_t) open = {0};
    bool has_room = true;
    array_for_each (mapping, &survey->mappings) {
        bool is_new = mapping->file && mapping->flags & REGION_EXECUTE;
        for (size_t i = open.count; i--;) {
            struct stay *stay = &stays->items[open.items[i]];
            if (stay->code->file == mapping->file && place_of(stay->code) == place_of(mapping)) {
                is_new = false;
            } else if (stay->code->start >= mapping->start && stay->code->start < mapping->end) {
                stay->end_step = mapping->step;
                open.items[i] = open.items[--open.count];
            }
        }
        if (is_new && open.count < MAX_MODULES)
            has_room = has_room && array_reserve(&open, 1) &&
                       array_push(stays, (struct stay){mapping, UINT64_MAX}) &&
                       array_push(&open, stays->count - 1);
    }
    array_free(&open);
    return has_room;
}

static uint64_t key_of(const struct replayed_mapping *code)
{
    return place_of(code) / PAGE_BYTES ^ (uint64_t)code->file << 40;
}

/* Their times are steps so far. From the last, since what stays to the end is the core's. */
static bool list_loads(struct dump *dump, const stay_array *stays)
{
    CLEANUP(map_free) struct map known = {0}; /* a module's number plus 2, so 1 for none */
    dump->loads.count = 0;
    for (size_t i = stays->count; i--;) {
        const struct stay *stay = &stays->items[i];
        const struct dump_module *final = dump_module_at(dump, stay->code->start);
        uint32_t found = map_get(&known, key_of(stay->code)), number = found - 2;
        if (!found && final && (stay->end_step == UINT64_MAX || final->is_program))
            number = final->number;
        else if (!found && !find_or_add(dump, stay->code, &number))
            return false;
        if (!map_put(&known, key_of(stay->code), number + 2) ||
            (number != NO_MODULE &&
             !array_push(&dump->loads, (struct load){number, stay->code->step, stay->end_step})))
            return false;
    }
    array_sort(&dump->loads, compare_loads);
    return true;
}

static bool list_changes(struct dump *dump, change_array *changes)
{
    array_for_each (module, &dump->modules)
        module->is_transient = false;
    array_for_each (load, &dump->loads) {
        if (load->module < dump->modules.count) {
            /* A program may move its own code into other memory, for huge pages. */
            if (load == &array_last(&dump->loads) || load[1].module != load->module)
                load->end_time = UINT64_MAX;
            dump->modules.items[load->module].is_transient |=
                load->start_time || load->end_time != UINT64_MAX;
        }
        if ((load->start_time && !array_push(changes, load->start_time)) ||
            (load->end_time != UINT64_MAX && !array_push(changes, load->end_time)))
            return false;
    }
    array_sort(changes, compare_leading_numbers);
    return true;
}

bool dump_follow_mappings(struct dump *dump, const struct survey *survey, change_array *changes)
{
    stay_array stays = {0};
    bool is_listed = list_stays(survey, &stays) && list_loads(dump, &stays) && list_changes(dump, changes);
    array_free(&stays);
    array_for_each (load, &dump->loads) {
        load->start_time = FIRST_WHERE(i, changes->count, changes->items[i] > load->start_time);
        if (load->end_time != UINT64_MAX)
            load->end_time = FIRST_WHERE(i, changes->count, changes->items[i] >= load->end_time);
    }
    dump->generations_are_times = true;
    return is_listed;
}
