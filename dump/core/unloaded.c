/* Modules over time. The mapping notes name those that are gone by the time of the dump.
 *
 * Which module an instruction belongs to follows from its generation. Generations of software back ends are
 * not in order of time, so what was loaded at some other address follows from the clock. */
#include "base/util.h"
#include "dump/core/locate.h"

/* These bound the work on a hostile dump. */
enum {
    MOST_SAMPLED_MAPPINGS = 8192,
    MOST_OPEN_LOADS = 1024,
};

static bool overlap(uint64_t start, uint64_t end, const struct dump_module *module)
{
    return start < module->end && module->start < end;
}

static bool is_code_of_file(const struct mapping *mapping)
{
    return mapping->note.flags & REGION_EXECUTE && mapping->path[0] == '/' && mapping->path[1] != '/' &&
           mapping->note.start < mapping->note.end;
}

/* The module that is still there, if the mapping is surely of that. */
static const struct dump_module *final_module_of(const struct dump *dump, const struct mapping *mapping)
{
    const struct dump_module *module = dump_module_at(dump, mapping->note.start);
    const struct dump_region *region = dump_region_at(dump, mapping->note.start);
    if (!module || mapping->note.last_generation == GENERATION_CURRENT)
        return module;
    bool is_same_build = mapping->build_id[0] && strcmp(mapping->build_id, module->build_id) == 0 &&
                         strncmp(mapping->path, module->path, length_without_deleted(mapping->path)) == 0;
    return module->is_program ||
                   (is_same_build && region &&
                    region->start - region->file_offset == mapping->note.start - mapping->note.file_offset)
               ? module
               : NULL;
}

static uint64_t identity_of(const struct mapping *mapping)
{
    uint64_t place = mapping->note.start - mapping->note.file_offset;
    return hash_text(hash_text(place ^ (uint64_t)mapping->note.header_checksum << 32, mapping->path),
                     mapping->build_id);
}

static bool add_samples(struct dump *dump, const struct note_mapping *note, struct samples *samples)
{
    samples->header_checksum = note->header_checksum;
    for (size_t i = FIRST_WHERE(j, dump->code.count, dump->code.items[j].note.address >= note->start);
         i < dump->code.count && dump->code.items[i].note.address < note->end; i++) {
        const struct note_bytes *code = &dump->code.items[i].note;
        bool is_its_own = code->last_generation == GENERATION_CURRENT
                              ? !note->end_time
                              : code->last_generation >= note->first_generation &&
                                    code->last_generation <= note->last_generation;
        struct sample sample = {note->file_offset + (code->address - note->start)};
        if (is_its_own &&
            (sample.bytes.at = packed_at(dump, &dump->code.items[i], code->address, &sample.bytes.left)) &&
            !array_push(&samples->list, sample))
            return false;
    }
    return true;
}

static bool add_unloaded(struct dump *dump, const struct mapping *first)
{
    const struct note_mapping *note = &first->note;
    CLEANUP(samples_free) struct samples samples = {0};
    uint64_t place = note->start - note->file_offset;
    const struct mapping *end = first + MIN(&array_last(&dump->mappings) - first + 1, MOST_SAMPLED_MAPPINGS);
    for (const struct mapping *mapping = first;
         !first->build_id[0] && mapping < end && mapping->note.start == note->start; mapping++)
        if (mapping->note.last_generation != GENERATION_CURRENT &&
            identity_of(mapping) == identity_of(first) && !add_samples(dump, &mapping->note, &samples))
            return false;
    struct dump_module module = {.path = first->path,
                                 .build_id = first->build_id,
                                 .start = place,
                                 .bias = place,
                                 .number = dump->module_files.count,
                                 .is_unloaded = true,
                                 .is_transient = true};
    struct elf_file file = {0};
    /* Otherwise nothing would tell its file from another build, and it may be no ELF file at all. */
    if (first->build_id[0] || samples.list.count || samples.header_checksum)
        locate_module(dump, &module, "", &samples, &file);
    struct cursor headers = image_program_headers(cursor_over(file.file.bytes, file.file.size));
    module.start = image_base(note->start, note->file_offset, headers);
    measure_module(&module, headers);
    module.end = MAX(module.end, note->end);
    if (array_reserve(&dump->unloaded, 1) && array_push(&dump->module_files, file)) {
        dump->unloaded.items[dump->unloaded.count++] = module;
        return !module.problem || array_push(&dump->warnings, module.problem);
    }
    elf_file_close(&file);
    return false;
}

static bool read_mappings(struct dump *dump)
{
    CLEANUP(map_free) struct map numbers = {0};
    array_for_each (mapping, &dump->mappings) {
        const struct note_mapping *note = &mapping->note;
        const struct dump_module *final = final_module_of(dump, mapping);
        bool is_current = note->last_generation == GENERATION_CURRENT;
        if (!is_code_of_file(mapping) || (final ? final->is_program : is_current))
            continue;
        uint32_t number = final ? final->number + 1 : map_get(&numbers, identity_of(mapping));
        if (!number && dump->unloaded.count < MAX_MODULES &&
            !(add_unloaded(dump, mapping) &&
              map_put(&numbers, identity_of(mapping), number = dump->module_files.count)))
            return false;
        struct past_code code = {note->start, note->end, note->first_generation, note->last_generation,
                                 number};
        struct load load = {number - 1, note->start_time, note->end_time ?: UINT64_MAX};
        if ((!is_current && !array_push(&dump->past_code, code)) ||
            (number && !array_push(&dump->loads, load)))
            return false;
    }
    return true;
}

/* A library's unwritten code was different once, and no note says what it was: an old dump has none. */
static bool add_nameless_code(struct dump *dump)
{
    CLEANUP(map_free) struct map seen = {0};
    array_for_each (code, &dump->code) {
        const struct note_bytes *note = &code->note;
        const struct dump_module *module = dump_module_at(dump, note->address);
        if (!module || module->is_program || note->last_generation == GENERATION_CURRENT)
            continue;
        const struct dump_region *region = dump_region_at(dump, note->address);
        uint64_t key = (uint64_t)module->number << 32 | note->last_generation;
        if (!region || !(region->flags & REGION_IMAGE) || map_get(&seen, key))
            continue;
        bool is_named = array_find_range(&dump->vacated, note->address);
        struct past_code nameless = {module->start, module->end, note->first_generation,
                                     note->last_generation};
        if (!map_put(&seen, key, 1) || (!is_named && !array_push(&dump->past_code, nameless)))
            return false;
    }
    return true;
}

int compare_loads(const void *left, const void *right)
{
    const struct load *a = left, *b = right;
    return compare_leading_numbers(a, b) ?: compare_leading_numbers(&a->start_time, &b->start_time);
}

/* Hardware reports no unmapping, so a load lasts until the next one at its place. */
static void end_open_loads(struct dump *dump)
{
    size_t count = 0;
    array_for_each (load, &dump->loads) {
        const struct dump_module *module = dump_module_numbered(dump, load->module);
        if (!module->is_unloaded || load->end_time != UINT64_MAX)
            continue;
        if (++count > MOST_OPEN_LOADS) {
            load->end_time = load->start_time;
            continue;
        }
        array_for_each (other, &dump->loads)
            if (other->module != load->module && other->start_time > load->start_time &&
                overlap(module->start, module->end, dump_module_numbered(dump, other->module)))
                load->end_time = MIN(load->end_time, other->start_time);
    }
}

/* The modules that came before any that was unloaded count as having been there all along. */
static void mark_transient_modules(struct dump *dump)
{
    uint64_t earliest = UINT64_MAX;
    array_for_each (load, &dump->loads)
        if (load->end_time != UINT64_MAX || load->module >= dump->modules.count)
            earliest = MIN(earliest, load->start_time);
    array_for_each (load, &dump->loads) {
        if (load->module >= dump->modules.count)
            break;
        dump->modules.items[load->module].is_transient |=
            load->start_time > earliest || load->end_time != UINT64_MAX;
        if (load == &array_last(&dump->loads) || load[1].module != load->module)
            load->end_time = UINT64_MAX;
    }
}

static bool list_vacated(struct dump *dump)
{
    dump->vacated.count = 0;
    array_sort(&dump->past_code, compare_leading_numbers);
    array_for_each (past, &dump->past_code) {
        if (dump->vacated.count && array_last(&dump->vacated).end >= past->start)
            array_last(&dump->vacated).end = MAX(array_last(&dump->vacated).end, past->end);
        else if (!array_push(&dump->vacated, (struct module_range){past->start, past->end}))
            return false;
    }
    return true;
}

bool find_unloaded_modules(struct dump *dump, struct error *error)
{
    if (!read_mappings(dump) || !list_vacated(dump) || !add_nameless_code(dump) || !list_vacated(dump))
        return FAIL_NO_MEMORY(error);
    array_sort(&dump->loads, compare_loads);
    end_open_loads(dump);
    mark_transient_modules(dump);
    array_for_each (load, &dump->loads) {
        if (!dump_module_numbered(dump, load->module)->is_transient)
            continue;
        if (!array_push(&dump->load_times, load->start_time) ||
            !array_push(&dump->load_times, load->end_time))
            return FAIL_NO_MEMORY(error);
    }
    array_sort(&dump->load_times, compare_leading_numbers);
    return true;
}

const struct dump_module *dump_module_numbered(const struct dump *dump, size_t number)
{
    if (number < dump->modules.count)
        return &dump->modules.items[number];
    number -= dump->modules.count;
    return number < dump->unloaded.count ? &dump->unloaded.items[number] : NULL;
}

bool dump_modules_change(const struct dump *dump, uint64_t address)
{
    return dump->past_code.count || dump_has_old_code(dump, address, address + sizeof(uint64_t));
}

static struct module_range range_of(const struct dump_module *module, uint64_t address)
{
    return module ? (struct module_range){module->start, module->end, module}
                  : (struct module_range){address, address + 1};
}

struct module_range dump_module_of_code(const struct dump *dump, uint32_t generation, uint64_t address)
{
    if (dump->generations_are_times)
        return range_of(dump_module_by_time(dump, generation, address), address);
    const struct past_code *found = NULL;
    for (size_t i = array_find_range(&dump->vacated, address) ? dump->past_code.count : 0; i--;) {
        const struct past_code *past = &dump->past_code.items[i];
        if (address >= past->start && address < past->end && generation >= past->first_generation &&
            generation <= past->last_generation && (!found || !found->module))
            found = past;
    }
    if (found && !found->module)
        return (struct module_range){found->start, found->end};
    const struct dump_module *module =
        found ? dump_module_numbered(dump, found->module - 1) : dump_module_at(dump, address);
    if (!found && module && !module->is_program && dump_code_was_replaced(dump, generation, address))
        module = NULL;
    return range_of(module, address);
}

static bool is_loaded(const struct dump *dump, const struct dump_module *module, uint64_t time)
{
    const struct load now = {module->number, time}, *loads = dump->loads.items;
    size_t after = FIRST_WHERE(i, dump->loads.count, compare_loads(&loads[i], &now) > 0);
    return !module->is_transient ||
           (after && loads[after - 1].module == module->number && time <= loads[after - 1].end_time);
}

const struct dump_module *dump_module_by_time(const struct dump *dump, uint64_t time, uint64_t address)
{
    array_for_each (module, &dump->unloaded)
        if (overlap(address, address + 1, module) && is_loaded(dump, module, time))
            return module;
    const struct dump_module *module = dump_module_at(dump, address);
    return module && is_loaded(dump, module, time) ? module : NULL;
}

size_t dump_loads_before(const struct dump *dump, uint64_t time)
{
    return FIRST_WHERE(i, dump->load_times.count, dump->load_times.items[i] >= time);
}
