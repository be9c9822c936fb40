#include "solver/executor/world.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "dump/core/locate.h"

bool world_open(struct world *world, const struct launch *launch, const char *sysroot,
                const struct budget *budget, struct error *error)
{
    *world = (struct world){.launch = launch, .search = {sysroot}};
    return reasoner_open(&world->reasoner, budget, error) && (world->lifter = lifter_create(error)) &&
           (world->decoder = decoder_create(error));
}

static void free_installed(struct installed *file)
{
    if (file->module)
        elf_file_close(&file->elf);
    else if (S_ISDIR(file->status.st_mode))
        free((void *)file->bytes);
    else if (file->bytes)
        munmap((void *)file->bytes, file->size);
    free(file->path);
    free(file);
}

void world_close(struct world *world)
{
    array_for_each (code, &world->code) {
        free((*code)->instruction);
        free(*code);
    }
    array_for_each (file, &world->installed)
        free_installed(*file);
    array_free(&world->code);
    array_free(&world->installed);
    array_free(&world->changes);
    map_free(&world->code_by_address);
    search_free(&world->search);
    decoder_free(world->decoder);
    lifter_free(world->lifter);
    reasoner_close(&world->reasoner);
    *world = (struct world){0};
}

struct lifted_code *world_lift(struct world *world, uint64_t address, const uint8_t *bytes, size_t size)
{
    uint32_t number = map_get(&world->code_by_address, address);
    struct lifted_code *code = number ? world->code.items[number - 1] : NULL;
    if (code && code->lifted->length <= size && memcmp(code->bytes, bytes, code->lifted->length) == 0)
        return code;
    struct instruction instruction;
    const struct lifted *lifted = lift(world->lifter, address, bytes, size);
    if (!lifted || !decode(world->decoder, address, bytes, size, &instruction))
        return NULL;
    if (!(code = calloc(1, sizeof *code)) || !array_push(&world->code, code)) {
        free(code);
        world->reasoner.terms.failed = true;
        return NULL;
    }
    *code = (struct lifted_code){lifted, .number = world->code.count};
    memcpy(code->bytes, bytes, lifted->length);
    classify_instruction(code, &instruction);
    if (code->specialty != PLAIN && (code->instruction = malloc(sizeof instruction)))
        *code->instruction = instruction;
    world->reasoner.terms.failed |= (code->specialty != PLAIN && !code->instruction) ||
                                    !map_put(&world->code_by_address, address, code->number);
    return world->reasoner.terms.failed ? NULL : code;
}

static struct installed *find_installed(struct world *world, const char *path, bool *is_new)
{
    *is_new = false;
    array_for_each (file, &world->installed)
        if (strcmp((*file)->path, path) == 0)
            return *file;
    struct installed *file = calloc(1, sizeof *file);
    if (file && (file->path = strdup(path)) && array_push(&world->installed, file)) {
        *is_new = true;
        return file;
    }
    if (file)
        free_installed(file);
    world->reasoner.terms.failed = true;
    return NULL;
}

const struct installed *world_module(struct world *world, const struct launch_module *module,
                                     struct error *error)
{
    bool is_new;
    struct installed *file = find_installed(world, module->path, &is_new);
    if (is_new) {
        file->module = module;
        struct mapping mapping = {{0}, module->path, module->build_id, module->file ?: ""};
        struct cursor bytes = locate_image(&world->search, &mapping, &file->elf);
        file->bytes = bytes.at;
        file->exists = bytes.left;
        file->size = bytes.left;
        file->status = (struct stat){.st_dev = 1,
                                     .st_ino = module->start,
                                     .st_mode = S_IFREG | 0755,
                                     .st_nlink = 1,
                                     .st_size = bytes.left,
                                     .st_blksize = PAGE_BYTES};
        if (file->elf.path)
            stat(file->elf.path, &file->status);
    }
    if (file && file->exists)
        return file;
    error_set(
        error,
        "%s (build id %s) is missing or was rebuilt; put the original in a folder and pass that as --sysroot",
        module->path, module->build_id[0] ? module->build_id : "(none)");
    return NULL;
}

bool world_asks_for(const struct world *world, const struct installed *file)
{
    return world->launch->tells_cache && strcmp(file->path, "/etc/ld.so.cache") == 0;
}

bool gives_chance(const char *path)
{
    return strcmp(path, "/dev/urandom") == 0 || strcmp(path, "/dev/random") == 0;
}

bool belongs_to_kernel(const char *path)
{
    return strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/", 5) == 0 ||
           (strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0);
}

bool belongs_to_system(const char *path)
{
    static const char *const prefixes[] = {
        "/usr/",
        "/lib/",
        "/lib64/",
        "/bin/",
        "/sbin/",
        "/etc/ld.so.",
        "/etc/localtime",
        "/etc/nsswitch.conf",
        "/etc/locale.",
        "/etc/gai.conf",
        "/etc/passwd",
        "/etc/group",
        "/etc/ssl/openssl.cnf",
        "/etc/terminfo/",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return !strstr(path, "/../");
    return false;
}

/* The loader opens a library by a link, such as libz.so.1 for libz.so.1.2.13, and perhaps from elsewhere. */
bool may_link_to_library(const char *path, const char *library)
{
    const char *name = base_name(path), *its = base_name(library);
    return strstr(name, ".so") && strncmp(its, name, strlen(name)) == 0 && strchr(".", its[strlen(name)]);
}

static const struct launch_module *module_named(const struct world *world, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    const struct launch_module *similar = NULL;
    array_for_each (module, &world->launch->modules) {
        if (strcmp(module->path, real ?: path) == 0)
            return module;
        if (may_link_to_library(path, module->path))
            similar = module;
    }
    return similar;
}

static void read_folder(struct installed *file, int descriptor)
{
    byte_array entries = {0};
    for (ssize_t got; array_reserve(&entries, PAGE_BYTES) &&
                      (got = getdents64(descriptor, entries.items + entries.count, PAGE_BYTES)) > 0;)
        entries.count += got;
    file->bytes = entries.items;
    file->size = entries.count;
}

static void read_installed(struct installed *file, const char *sysroot)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s", sysroot ?: "", file->path);
    if (stat(path, &file->status) && stat(strcpy(path, file->path), &file->status)) /* NOLINT: it fits */
        return;
    bool is_folder = S_ISDIR(file->status.st_mode);
    AUTO_CLOSE int descriptor =
        is_folder || S_ISREG(file->status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    file->exists = descriptor >= 0;
    void *bytes = mmap(NULL, file->status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes != MAP_FAILED) {
        file->bytes = bytes;
        file->size = file->status.st_size;
    } else if (is_folder) {
        read_folder(file, descriptor);
    }
}

const struct installed *world_installed(struct world *world, const char *path)
{
    const struct launch_module *module = module_named(world, path);
    if (module)
        return world_module(world, module, &(struct error){0});
    bool is_new;
    struct installed *file = belongs_to_system(path) ? find_installed(world, path, &is_new) : NULL;
    if (file && is_new)
        read_installed(file, world->search.sysroot);
    return file;
}
