#include "tests/dump/inputs.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/procfs.h>

#include "base/util.h"

enum {
    LARGEST_INPUT = 16 << 20
};

void append(byte_array *bytes, const void *source, size_t size)
{
    assert_true(array_append(bytes, source, size));
}

struct cursor guarded(const void *bytes, size_t size)
{
    static uint8_t *area;
    if (!area) {
        area = mmap(NULL, LARGEST_INPUT + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_int_equal(mprotect(area, LARGEST_INPUT, PROT_READ | PROT_WRITE), 0);
    }
    assert_in_range(size, 0, LARGEST_INPUT);
    return cursor_over(memcpy(area + LARGEST_INPUT - size, bytes, size), size);
}

const char *as_file(const void *bytes, size_t size)
{
    static int descriptor = -1;
    static char path[32];
    close_descriptor(&descriptor);
    descriptor = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(write(descriptor, bytes, size), size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return path;
}

void add_status(struct writer *notes, int tid, int signal)
{
    struct elf_prstatus status = {.pr_pid = tid, .pr_cursig = (short)signal};
    struct user_regs_struct registers = {.rbx = tid, .rip = CORE_MEMORY, .orig_rax = -1};
    memcpy(status.pr_reg, &registers, sizeof registers);
    writer_add_note(notes, "CORE", NT_PRSTATUS, &status, sizeof status);
}

byte_array core_of(struct writer *notes)
{
    byte_array core = {0};
    size_t start = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr), size = notes->notes.count;
    APPEND(&core, Elf64_Ehdr, {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
           ET_CORE, EM_X86_64, EV_CURRENT, .e_phoff = sizeof(Elf64_Ehdr), .e_phentsize = sizeof(Elf64_Phdr),
           .e_phnum = 2);
    APPEND(&core, Elf64_Phdr, PT_NOTE, .p_offset = start, .p_filesz = size);
    APPEND(&core, Elf64_Phdr, PT_LOAD, PF_R | PF_W, start + size, CORE_MEMORY, .p_filesz = CORE_MEMORY_SIZE,
           .p_memsz = CORE_MEMORY_SIZE);
    append(&core, notes->notes.items, size);
    for (unsigned i = 0; i < CORE_MEMORY_SIZE; i++)
        APPEND(&core, uint8_t, i);
    writer_free(notes);
    return core;
}

struct dump *parse(const void *bytes, size_t size, struct error *error)
{
    struct dump *dump = dump_create(NULL, error);
    if (dump_parse(dump, guarded(bytes, size), error))
        return dump;
    dump_close(dump);
    return NULL;
}

void assert_refused(const void *bytes, size_t size, const char *cause)
{
    struct error error = {""};
    assert_null(parse(bytes, size, &error));
    assert_contains(error.message, cause);
}

void try_damaged(const byte_array *input, unsigned rounds, void (*try)(const uint8_t *bytes, size_t size))
{
    for (size_t size = 0; size < input->count; size++)
        try(input->items, size);
    uint64_t seed = input->count;
    AUTO_FREE uint8_t *copy = malloc(input->count);
    for (unsigned round = 0; round < rounds && input->count >= sizeof(uint64_t); round++) {
        memcpy(copy, input->items, input->count);
        for (unsigned change = 0; change <= round % 3; change++) {
            uint64_t telling[] = {0,
                                  1,
                                  4,
                                  INT32_MAX,
                                  UINT32_MAX,
                                  INT64_MAX,
                                  -8,
                                  UINT64_MAX,
                                  input->count,
                                  random_next(&seed) % input->count,
                                  random_next(&seed)};
            size_t width = (size_t)1 << random_next(&seed) % 4;
            size_t offset = random_next(&seed) % (input->count / width) * width;
            memcpy(copy + offset, &telling[random_next(&seed) % COUNT_OF(telling)], width);
        }
        try(copy, input->count);
    }
}

static void touch(const void *bytes, size_t size)
{
    if (size)
        (void)((const volatile uint8_t *)bytes)[size - 1];
}

static void touch_text(const char *text)
{
    touch(text, strlen(text) + 1);
}

void try_as_dump(const uint8_t *bytes, size_t size)
{
    struct error error = {""};
    struct dump *dump = parse(bytes, size, &error);
    if (!dump) {
        assert_true(error.message[0]);
        return;
    }
    assert_true(dump->threads.count);
    touch_text(dump->summary.program);
    touch_text(dump->summary.command_line);
    touch(dump->summary.auxv, dump->summary.auxv_size);
    array_for_each (segment, &dump->segments) {
        assert_true(segment->start < segment->end && segment->bytes.left <= segment->end - segment->start);
        touch(segment->bytes.at, segment->bytes.left);
    }
    array_for_each (thread, &dump->threads)
        touch(thread->xsave, thread->xsave_size);
    array_for_each (trace, &dump->traces)
        array_for_each (chunk, &trace->chunks) {
            touch(chunk->trace, chunk->note.trace_size);
            touch(chunk->facts, chunk->note.facts_size);
        }
    array_for_each (region, &dump->regions) {
        assert_true(region->start < region->end);
        touch_text(region->path);
    }
    array_for_each (lock, &dump->locks)
        touch(lock->stack, lock->stack_size);
    array_for_each (packed, &dump->code)
        dump_read_code(dump, 0, packed->note.address, (uint8_t[16]){0}, 16);
    dump_close(dump);
}
