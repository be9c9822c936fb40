/* Which bytes of mapped files a replay needs, and when they are taken.
 *
 * The system's files are read only for a dump. Others may be changed at any time: small ones are copied as
 * they are mapped, and the rest as they are unmapped. One that is open for writing is volatile, and none of
 * it is kept. A change while it is mapped and not volatile loses the log, as nothing tells what was read
 * after it. */
#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "recorder/log/memory_state.h"

enum {
    LARGEST_SMALL_FILE = 1 << 20,
    LARGEST_UNSAMPLED_SYSTEM_FILE = 4 << 20,
};

#define CHANGED "%s was changed in place after it was mapped"

static struct file_use *use_of(const struct log_memory *memory, struct span part)
{
    return &memory->files.items[part.label - 1];
}

static bool is_data(const struct file_use *use)
{
    return !use->is_loaded && !use->file->is_of_system;
}

static uint32_t add_use(const struct change *change, struct kept_file *file, bool is_loaded)
{
    struct log_memory *memory = change->memory;
    bool is_small =
        file->stamp.st_size <= (file->is_of_system ? LARGEST_UNSAMPLED_SYSTEM_FILE : LARGEST_SMALL_FILE);
    uint32_t interval = change->stream->log->number;
    struct file_use use = {file,      .first_interval = interval,
                           interval,  true,
                           is_loaded, !is_loaded && !(is_small && file->is_of_system),
                           is_small};
    size_t *index = &memory->first_free_file;
    while (*index < memory->files.count && memory->files.items[*index].file)
        ++*index;
    if (array_extend_to(&memory->files, *index + 1) &&
        map_put(&memory->file_of_inode, file->stamp.st_ino, *index + 1)) {
        memory->files.items[*index] = use;
        return *index + 1;
    }
    kept_file_close(file);
    kept_file_release(file);
    need_memory(change, false);
    return 0;
}

static void close_use(struct file_use *use)
{
    if (use->is_open)
        kept_file_close(use->file);
    use->is_open = false;
}

static void close_if_idle(struct file_use *use)
{
    if (!use->mapped && !use->file->is_of_system)
        close_use(use);
}

static uint32_t latest_use(const struct log_memory *memory, const struct stat *stamp)
{
    uint32_t number = map_get(&memory->file_of_inode, stamp->st_ino);
    return number && is_same_file(&memory->files.items[number - 1].file->stamp, stamp) ? number : 0;
}

static bool can_use_again(const struct change *change, struct file_use *use,
                          const struct new_mapping *mapping, const struct stat *stamp)
{
    /* What earlier intervals have read of it is to go with them. */
    if (!use->mapped && use->last_interval != change->stream->log->number)
        return false;
    if (!is_same_stamp(&use->file->stamp, stamp) || use->is_loaded != mapping->is_loaded)
        return false;
    if (use->is_open)
        return true;
    /* A stamp may be too coarse to show a change. */
    if ((use->is_open = kept_file_reopen(use->file, mapping->link)) &&
        !kept_file_is_unchanged(use->file, mapping->offset, mapping->offset + mapping->end - mapping->start))
        close_use(use);
    return use->is_open;
}

static bool is_open_to_write(const char *link)
{
    struct stat descriptor;
    return strstr(link, "/fd/") && lstat(link, &descriptor) == 0 && descriptor.st_mode & S_IWUSR;
}

static bool may_be_written(const struct file_use *use, const struct new_mapping *mapping)
{
    if (mapping->is_shared && mapping->flags & REGION_WRITE)
        return true;
    if (!mapping->is_shared && !is_data(use))
        return false;
    return is_open_to_write(mapping->link) ||
           (!use->file->is_of_system &&
            (kept_file_has_writer(use->file) || (mapping->is_shared && kept_file_is_in_memory(use->file))));
}

static uint32_t add_name(const struct change *change, const char *path)
{
    struct kept_file *file = kept_file_name(path);
    need_memory(change, file);
    uint32_t number = file ? add_use(change, file, false) : 0;
    if (number)
        close_use(&change->memory->files.items[number - 1]);
    return number;
}

/* Only root can open a library that has been replaced since it was loaded. */
static uint32_t add_copy(const struct change *change, const struct new_mapping *mapping, const char *path)
{
    struct kept_file *file = kept_file_from_memory(path, mapping->offset, change->memory->descriptor,
                                                   (struct span){mapping->start, mapping->end});
    need_memory(change, file);
    uint32_t number = file ? add_use(change, file, true) : 0;
    if (number)
        close_use(&change->memory->files.items[number - 1]);
    return number;
}

/* What is no file, or cannot be opened again, is known only by what is loaded from it. */
static uint32_t add_unreadable(const struct change *change, struct new_mapping *mapping,
                               const struct stat *stamp)
{
    char path[PATH_MAX];
    ssize_t length = readlink(mapping->link, path, sizeof path - 1);
    path[MAX(length, 0)] = '\0';
    if (S_ISCHR(stamp->st_mode))
        GIVE_UP(change, "it mapped the device %s", path);
    else if (mapping->is_loaded)
        return add_copy(change, mapping, path);
    mapping->flags |= REGION_VOLATILE;
    return add_name(change, path);
}

uint32_t files_add_mapping(const struct change *change, struct new_mapping *mapping)
{
    struct log_memory *memory = change->memory;
    struct stat stamp = {0};
    if (stat(mapping->link, &stamp) == 0 && S_ISCHR(stamp.st_mode) && stamp.st_rdev == makedev(1, 5))
        return 0; /* /dev/zero */
    uint32_t number = S_ISREG(stamp.st_mode) ? latest_use(memory, &stamp) : 0;
    if (!number || !can_use_again(change, &memory->files.items[number - 1], mapping, &stamp)) {
        struct kept_file *file = S_ISREG(stamp.st_mode) ? kept_file_open(mapping->link, &stamp) : NULL;
        if (!file)
            return add_unreadable(change, mapping, &stamp);
        if (!(number = add_use(change, file, mapping->is_loaded)))
            return 0;
    }
    struct file_use *use = &memory->files.items[number - 1];
    if (may_be_written(use, mapping)) {
        mapping->flags |= REGION_VOLATILE;
        close_if_idle(use);
    }
    return number;
}

static struct span in_file(const struct file_use *use, struct span part)
{
    uint64_t size = whole_pages(use->file->stamp.st_size);
    return (struct span){MIN(part.start + part.bias, size), MIN(part.end + part.bias, size), 1};
}

static void charge(const struct change *change, struct file_use *use, struct span offsets)
{
    use->charged += offsets.end - offsets.start;
    log_charge(change->stream->log, offsets.end - offsets.start);
}

/* Small files of the system, and code that stays mapped, are in a dump anyway. */
static void want(const struct change *change, struct span part)
{
    struct file_use *use = use_of(change->memory, part);
    struct span offsets = in_file(use, part);
    if (use->is_sampled)
        for_each_gap(gap, &use->wanted, offsets.start, offsets.end) charge(change, use, gap);
    need_memory(change, spans_put(&use->wanted, offsets));
}

static void copy_wanted(const struct change *change, struct file_use *use, struct span offsets)
{
    for_each_span(part, &use->wanted, offsets.start,
                  offsets.end) if (log_is_kept(change->stream->log) &&
                                   !kept_file_copy(use->file, part.start, part.end))
        GIVE_UP(change, CHANGED, use->file->path);
}

void files_note_mapped(const struct change *change, struct span part)
{
    struct file_use *use = use_of(change->memory, part);
    use->mapped += part.end - part.start;
    struct span offsets = in_file(use, part);
    if (!use->is_sampled)
        want(change, part);
    else if (use->is_small && log_is_kept(change->stream->log) &&
             !kept_file_copy(use->file, offsets.start, offsets.end))
        GIVE_UP(change, CHANGED, use->file->path);
}

static void verify(const struct change *change, const struct file_use *use, struct span offsets)
{
    if (!kept_file_is_unchanged(use->file, offsets.start, offsets.end))
        GIVE_UP(change, CHANGED, use->file->path);
}

/* A loader replaces parts of its first mapping, so a library is copied only as the last part goes. */
void files_note_unmapped(const struct change *change, struct span part)
{
    struct file_use *use = use_of(change->memory, part);
    use->mapped -= part.end - part.start;
    use->last_interval = change->stream->log->number;
    if (use->file->is_of_system || !use->is_open || (use->is_loaded && use->mapped))
        return;
    struct span offsets = use->is_loaded ? (struct span){0, UINT64_MAX} : in_file(use, part);
    if (use->is_loaded)
        array_for_each (wanted, &use->wanted)
            charge(change, use, *wanted);
    if (use->is_loaded || !use->is_small) {
        copy_wanted(change, use, offsets);
        offsets.end = offsets.start;
    }
    verify(change, use, offsets);
    close_if_idle(use);
}

struct sampling {
    const struct change *change;
    struct span part;
};

static bool want_present(void *context, uint64_t start, uint64_t end)
{
    const struct sampling *sampling = context;
    struct span part = sampling->part;
    bool is_whole = use_of(sampling->change->memory, part)->is_small;
    want(sampling->change, is_whole ? part : (struct span){start, end, part.label, part.bias});
    return true;
}

void files_sample(const struct change *change, uint64_t start, uint64_t end)
{
    AUTO_CLOSE int page_map = -1;
    for_each_span(part, &change->memory->traits[TRAIT_FILE], start, end)
    {
        const struct file_use *use = use_of(change->memory, part);
        if (!use->is_sampled)
            continue;
        page_map = page_map < 0 ? proc_open(change->tid, "pagemap", O_RDONLY) : page_map;
        struct span offsets = in_file(use, part);
        if (!proc_visit_present(page_map, part.start, part.start + offsets.end - offsets.start, want_present,
                                &(struct sampling){change, part}))
            want(change, part);
    }
}

bool files_are_sampled(const struct log_memory *memory)
{
    array_for_each (part, &memory->traits[TRAIT_FILE])
        if (use_of(memory, *part)->is_sampled)
            return true;
    return false;
}

bool files_hold_data(const struct log_memory *memory)
{
    array_for_each (part, &memory->traits[TRAIT_FILE])
        if (is_data(use_of(memory, *part)))
            return true;
    return false;
}

void files_verify_data(const struct change *change)
{
    array_for_each (part, &change->memory->traits[TRAIT_FILE]) {
        const struct file_use *use = use_of(change->memory, *part);
        if (is_data(use))
            verify(change, use, (struct span){0});
        /* Cutting it would empty the page tables. */
        if (is_data(use) && use->is_small && !use->wanted.count)
            files_sample(change, part->start, part->end);
    }
}

/* Opening may have cut a file, but a small one was copied, and was verified just before. */
void files_note_writer(const struct change *change, const struct stat *opened)
{
    for_each_span(part, &change->memory->traits[TRAIT_FILE], 0, UINT64_MAX)
    {
        struct file_use *use = use_of(change->memory, part);
        if (!is_data(use) || !is_same_file(&use->file->stamp, opened))
            continue;
        if (use->is_small && !opened->st_size) {
            use->mapped -= part.end - part.start;
            use->last_interval = change->stream->log->number;
            close_if_idle(use);
            set_trait(change, TRAIT_FILE, (struct span){part.start, part.end});
        }
        make_volatile(change, part.start, part.end);
    }
}

void files_prepare_dump(const struct change *change)
{
    struct log_memory *memory = change->memory;
    files_sample(change, 0, UINT64_MAX);
    array_for_each (use, &memory->files)
        if (use->is_open && (use->mapped || use->wanted.count) &&
            !kept_file_is_unchanged(use->file, 0, UINT64_MAX))
            GIVE_UP(change, CHANGED, use->file->path);
}

bool files_copy(struct log_memory *child, const struct log_memory *parent)
{
    if (!array_reserve(&child->files, parent->files.count))
        return false;
    array_for_each (use, &parent->files) {
        struct file_use *twin = &child->files.items[child->files.count++];
        *twin = *use;
        twin->wanted = (span_array){0};
        if (!use->file)
            continue;
        kept_file_share(use->file, use->is_open);
        if (!array_append(&twin->wanted, use->wanted.items, use->wanted.count) ||
            !map_put(&child->file_of_inode, use->file->stamp.st_ino, child->files.count))
            return false;
    }
    return true;
}

static void free_use(struct file_use *use)
{
    close_use(use);
    if (use->file)
        kept_file_release(use->file);
    array_free(&use->wanted);
    *use = (struct file_use){0};
}

void memory_forget_past(struct log_memory *memory, struct log *log)
{
    LOCK_LOG(log);
    uint32_t oldest = log->intervals.count ? log->intervals.items->number : log->number + 1;
    log->lasting_size = memory->first_free_file = 0;
    map_clear(&memory->file_of_inode);
    array_for_each (use, &memory->files) {
        if (!use->mapped && use->last_interval < oldest)
            free_use(use);
        if (use->first_interval < oldest)
            log->lasting_size += use->charged;
        /* A file that is not found is only kept twice. */
        if (use->mapped)
            map_put(&memory->file_of_inode, use->file->stamp.st_ino, use - memory->files.items + 1);
    }
}

void files_free(struct log_memory *memory)
{
    array_for_each (use, &memory->files)
        free_use(use);
    array_free(&memory->files);
    map_free(&memory->file_of_inode);
}
