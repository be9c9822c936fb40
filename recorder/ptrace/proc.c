#include "recorder/ptrace/proc.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cursor.h"
#include "base/util.h"

int proc_open(int pid, const char *name, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, flags | O_CLOEXEC);
}

bool proc_read(int pid, const char *name, byte_array *contents)
{
    AUTO_CLOSE int file = proc_open(pid, name, O_RDONLY);
    contents->count = 0;
    for (ssize_t got = 1; got; contents->count += got)
        if (file < 0 || !array_reserve(contents, PAGE_BYTES + 1) ||
            (got = read(file, contents->items + contents->count, contents->capacity - contents->count - 1)) <
                0)
            return false;
    contents->items[contents->count] = '\0';
    return true;
}

uint64_t proc_status_number(const byte_array *status, const char *name, int base)
{
    char label[32];
    int length = snprintf(label, sizeof label, "\n%s:", name);
    const char *found = status->count ? strstr((const char *)status->items, label) : NULL;
    return found ? strtoull(found + length, NULL, base) : 0;
}

uint64_t proc_auxiliary(int pid, uint64_t type)
{
    CLEANUP(free_bytes) byte_array vector = {0};
    bool is_read = proc_read(pid, "auxv", &vector);
    for (struct cursor entries = cursor_over(vector.items, vector.count); is_read && entries.left;) {
        uint64_t its_type = cursor_uint(&entries, 8), value = cursor_uint(&entries, 8);
        if (its_type == type)
            return value;
    }
    return 0;
}

void proc_program(int pid, char *path, size_t size)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t length = readlink(link, path, size - 1);
    path[MAX(length, 0)] = '\0';
}

/* "START-END rwxp OFFSET DEVICE INODE   PATH" */
static bool add_mapping(proc_mappings *mappings, char *line)
{
    struct proc_mapping mapping = {strtoull(line, &line, 16)};
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.readable = line[1] == 'r';
    mapping.writable = line[2] == 'w';
    mapping.executable = line[3] == 'x';
    mapping.shared = line[4] == 's';
    mapping.file_offset = strtoull(line + 5, &line, 16);
    mapping.inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    mapping.has_file = mapping.inode;
    /* The one character that the kernel escapes. */
    for (char *escape = line; (escape = strstr(escape, "\\012")); *escape = '\n')
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    return array_reserve(mappings, 1) && (mapping.path = strdup(line + strspn(line, " "))) &&
           array_push(mappings, mapping);
}

static bool has_pages(const char *line, const char *label)
{
    return strncmp(line, label, strlen(label)) == 0 && strtoull(line + strlen(label), NULL, 10);
}

static void add_detail(struct proc_mapping *mapping, const char *line)
{
    mapping->is_resident |= has_pages(line, "Rss:") || has_pages(line, "Swap:");
    mapping->has_private_pages |= has_pages(line, "Anonymous:") || has_pages(line, "Swap:");
    if (strncmp(line, "VmFlags:", 8) == 0)
        mapping->is_undumpable = strstr(line, " dd") || strstr(line, " io") || strstr(line, " pf");
}

bool proc_read_mappings(int pid, bool with_details, proc_mappings *mappings)
{
    proc_free_mappings(mappings);
    CLEANUP(free_bytes) byte_array text = {0};
    if (!proc_read(pid, with_details ? "smaps" : "maps", &text))
        return false;
    for (char *rest = (char *)text.items, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (*line >= 'A' && *line <= 'Z' && mappings->count)
            add_detail(&array_last(mappings), line);
        else if (!add_mapping(mappings, line))
            return false;
    }
    return true;
}

void proc_free_mappings(proc_mappings *mappings)
{
    array_for_each (mapping, mappings)
        free(mapping->path);
    array_free(mappings);
}

const struct proc_mapping *proc_first_of_module(const proc_mappings *mappings,
                                                const struct proc_mapping *part)
{
    const struct proc_mapping *first = part;
    while (first > mappings->items && (first->file_offset || strcmp(first->path, part->path) != 0))
        first--;
    /* Some linkers put several segments in the file's first page. */
    while (first > mappings->items && !first[-1].file_offset && strcmp(first[-1].path, part->path) == 0)
        first--;
    return first;
}
