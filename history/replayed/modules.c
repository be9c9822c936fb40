/* Modules over a whole run, from the files that it mapped. */
#include "base/util.h"
#include "dump/contents.h"
#include "dump/log/binaries.h"
#include "history/replayed/replayed.h"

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
        else if (!found &&
                 !dump_find_binary(dump, stay->code->file, stay->code->start, stay->code->offset, &number))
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

bool replayed_follow_modules(struct history *history)
{
    struct dump *dump = history->dump;
    change_array *changes = &history->replayed->module_changes;
    stay_array stays = {0};
    bool is_listed = list_stays(history->replayed->survey, &stays) && list_loads(dump, &stays) &&
                     list_changes(dump, changes);
    array_free(&stays);
    array_for_each (load, &dump->loads) {
        load->start_time = FIRST_WHERE(i, changes->count, changes->items[i] > load->start_time);
        if (load->end_time != UINT64_MAX)
            load->end_time = FIRST_WHERE(i, changes->count, changes->items[i] >= load->end_time);
    }
    dump->generations_are_times = true;
    return is_listed;
}

uint32_t replayed_generation(const struct history *history, step_id step)
{
    const change_array *changes = &history->replayed->module_changes;
    return FIRST_WHERE(i, changes->count, changes->items[i] > step);
}

step_id replayed_next_module_change(const struct history *history, step_id from, step_id to)
{
    const change_array *changes = &history->replayed->module_changes;
    uint32_t passed = replayed_generation(history, from);
    if (from < to)
        return passed < changes->count ? MIN(to, changes->items[passed]) : to;
    return passed ? MAX(to, changes->items[passed - 1] - 1) : to;
}
