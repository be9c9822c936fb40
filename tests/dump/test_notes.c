/* The kernel's notes, and ours. */
#include <signal.h>
#include <sys/procfs.h>

#include "base/util.h"
#include "tests/dump/inputs.h"

enum {
    OLD_CODE = 0x5000,
    UNKNOWN_TYPE = 0x52567fff,
};

/* It frees the notes. */
static struct dump *parse_notes(struct writer *notes, struct error *error)
{
    byte_array core = core_of(notes);
    struct dump *dump = parse(core.items, core.count, error);
    array_free(&core);
    return dump;
}

static struct dump *opened(struct writer *notes)
{
    struct error error;
    struct dump *dump = parse_notes(notes, &error);
    if (!dump)
        fail_msg("%s", error.message);
    return dump;
}

/* A thread, and then one note of ours. */
static struct writer with_own(uint32_t type, const void *body, size_t size)
{
    struct writer notes = {0};
    add_status(&notes, CORE_TID, 0);
    writer_add_note(&notes, NOTE_OWNER, type, body, size);
    return notes;
}

static void assert_note_refused(uint32_t type, const void *body, size_t size, const char *cause)
{
    struct writer notes = with_own(type, body, size);
    struct error error;
    assert_null(parse_notes(&notes, &error));
    assert_contains(error.message, cause);
}

static void add_mapped_files(struct writer *notes, uint64_t stated_count)
{
    struct {
        uint64_t count, page_size, ranges[2][3];
        char paths[16];
    } files = {stated_count,
               PAGE_BYTES,
               {{0x9000, 0xa000, 0}, {CORE_MEMORY, CORE_MEMORY + CORE_MEMORY_SIZE, 3}},
               "/first\0/second"};
    writer_add_note(notes, "CORE", NT_FILE, &files, sizeof files);
}

static struct writer kernel_notes(void)
{
    struct writer notes = {0};
    add_status(&notes, CORE_TID, SIGSEGV);
    struct elf_prpsinfo process = {.pr_pid = 70, .pr_psargs = "./a.out now "};
    writer_add_note(&notes, "CORE", NT_PRPSINFO, &process, sizeof process);
    siginfo_t signal = {.si_signo = SIGSEGV, .si_code = SEGV_MAPERR, .si_addr = (void *)0x18};
    writer_add_note(&notes, "CORE", NT_SIGINFO, &signal, sizeof signal);
    writer_add_note(&notes, "CORE", NT_AUXV, (uint64_t[]){AT_PAGESZ, PAGE_BYTES, AT_NULL, 0}, 32);
    add_mapped_files(&notes, 2);
    add_status(&notes, CORE_TID + 1, SIGUSR1);
    struct user_fpregs_struct vectors = {.mxcsr = 0x1f80};
    writer_add_note(&notes, "CORE", NT_FPREGSET, &vectors, sizeof vectors);
    return notes;
}

static struct writer own_notes(void)
{
    struct writer notes = {0};
    add_status(&notes, CORE_TID, SIGSTOP);
    writer_add_summary(&notes, (struct note_summary){.pid = 70, .reason = DUMP_SNAP}, "step", "/bin/a",
                       "a b");
    writer_add_thread(&notes, (struct note_thread){.tid = 5, .flags = THREAD_EXITED});
    writer_add_chunk(&notes, &(struct chunk){{.tid = 5, .trace_size = 3, .facts_size = 2},
                                             (const uint8_t *)"abc",
                                             (const uint8_t *)"de"});
    writer_add_region(&notes, (struct note_region){.start = 0x8000, .end = 0x9000}, "/high");
    writer_add_region(&notes, (struct note_region){.start = 0x1000, .end = 0x2000}, "/low");
    writer_add_lock(&notes,
                    (struct note_lock){.tid = CORE_TID, .kind = LOCK_MUTEX, .address = 0x40, .stack_size = 4},
                    (const uint8_t *)"wxyz");
    writer_add_bytes(&notes, NOTE_CODE,
                     (struct note_bytes){.address = OLD_CODE, .length = 4, .last_generation = 1}, "code");
    writer_add_warning(&notes, "mind this");
    return notes;
}

enum {
    MANY_CHUNKS = 200
};

/* About 10 MB, of odd sizes. Each chunk's trace and index begin with its number. */
static byte_array core_with_many_chunks(void)
{
    static uint8_t bytes[60000];
    struct writer notes = {0};
    add_status(&notes, CORE_TID, SIGSTOP);
    for (uint32_t i = 0; i < MANY_CHUNKS; i++) {
        bytes[0] = i;
        struct note_chunk note = {
            .tid = CORE_TID, i, .facts_size = i % 7, .trace_size = 50000 + i, .index_size = 1 + i % 3};
        writer_add_chunk(&notes, &(struct chunk){note, bytes, bytes, bytes});
    }
    return core_of(&notes);
}

/* Returns how many notes it had to read. */
static size_t check_many_chunks(const byte_array *core)
{
    struct error error;
    struct dump *dump = parse(core->items, core->count, &error);
    assert_non_null(dump);
    assert_int_equal(dump->traces.items->chunks.count, MANY_CHUNKS);
    for (uint32_t i = 0; i < MANY_CHUNKS; i++) {
        const struct chunk *chunk = &dump->traces.items->chunks.items[i];
        assert_int_equal(chunk->note.trace_size, 50000 + i);
        assert_ptr_equal(chunk->facts, chunk->trace + chunk->note.trace_size);
        assert_int_equal(chunk->trace[0], i);
        assert_int_equal(chunk->index[0], i);
    }
    size_t notes = dump->notes.count;
    dump_close(dump);
    return notes;
}

TEST(a_directory_stands_for_its_chunks_unless_it_does_not_fit)
{
    byte_array core = core_with_many_chunks();
    size_t listed = check_many_chunks(&core);
    assert_in_range(listed, 3, MANY_CHUNKS / 4);
    uint8_t *type = memmem(core.items, core.count, &(uint32_t){NOTE_DIRECTORY}, 4);
    uint8_t *first_entry = type + 4 + sizeof NOTE_OWNER + sizeof(struct note_directory);
    first_entry[offsetof(struct note_chunk, trace_size)] += 8;
    assert_true(check_many_chunks(&core) > listed + MANY_CHUNKS / 4);
    for (size_t at = 0; at < sizeof(struct note_chunk); at += 3) {
        first_entry[at] ^= 0xff;
        try_as_dump(core.items, core.count);
        first_entry[at] ^= 0xff;
    }
    array_free(&core);
}

TEST(the_kernel_tells_of_the_process)
{
    struct writer notes = kernel_notes();
    struct dump *dump = opened(&notes);
    const struct dump_summary *summary = dump_summary(dump);
    assert_int_equal(summary->pid, 70);
    assert_string_equal(summary->command_line, "./a.out now");
    assert_int_equal(summary->signal, SIGSEGV);
    assert_int_equal(summary->fault_address, 0x18);
    assert_int_equal(dump_auxiliary(dump, AT_PAGESZ), PAGE_BYTES);
    assert_string_equal(dump_region_at(dump, CORE_MEMORY)->path, "/second");
    assert_int_equal(dump_region_at(dump, CORE_MEMORY)->file_offset, 3 * PAGE_BYTES);
    dump_close(dump);
}

TEST(registers_belong_to_the_status_before_them)
{
    struct writer notes = kernel_notes();
    struct dump *dump = opened(&notes);
    size_t count;
    const struct dump_thread *threads = dump_threads(dump, &count);
    assert_int_equal(count, 2);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(threads[i].registers[R_RBX], CORE_TID + i);
        assert_int_equal(threads[i].system_call, -1);
    }
    assert_null(threads[0].xsave);
    assert_int_equal(threads[1].registers[R_MXCSR], 0x1f80);
    dump_close(dump);
}

TEST(a_signal_that_was_sent_has_no_address)
{
    struct writer notes = {0};
    add_status(&notes, CORE_TID, SIGSEGV);
    siginfo_t signal = {.si_signo = SIGSEGV, .si_code = SI_TKILL, .si_pid = 99};
    writer_add_note(&notes, "CORE", NT_SIGINFO, &signal, sizeof signal);
    struct dump *dump = opened(&notes);
    assert_int_equal(dump_summary(dump)->signal_code, SI_TKILL);
    assert_int_equal(dump_summary(dump)->fault_address, 0);
    dump_close(dump);
}

TEST(kernel_notes_that_make_no_sense_give_nothing)
{
    static const uint8_t zeros[sizeof(struct elf_prstatus)];
    struct writer notes = {0};
    add_status(&notes, CORE_TID, 0);
    writer_add_note(&notes, "CORE", NT_PRSTATUS, zeros, sizeof zeros - 1);
    writer_add_note(&notes, "OTHER", NT_PRSTATUS, zeros, sizeof zeros);
    writer_add_note(&notes, "LINUX", NT_X86_XSTATE, zeros, 100);
    add_mapped_files(&notes, UINT64_MAX / 24 + 2);
    struct dump *dump = opened(&notes);
    assert_int_equal(dump->threads.count, 1);
    assert_false(dump->threads.items->has_register[R_K0]);
    assert_null(dump->threads.items->xsave);
    assert_int_equal(dump->mapped_files.count, 0);
    dump_close(dump);
}

TEST(our_notes_read_as_they_were_written)
{
    struct writer notes = own_notes();
    struct dump *dump = opened(&notes);
    const struct dump_summary *summary = dump_summary(dump);
    assert_true(summary->reason == DUMP_SNAP && !summary->signal);
    assert_string_equal(summary->backend, "step");
    assert_string_equal(summary->command_line, "a b");
    size_t count, index = thread_index(dump, 5, NULL);
    const struct dump_thread *thread = &dump_threads(dump, &count)[index];
    assert_true(count == 2 && thread->exited && thread->has_trace && !thread->has_register[R_RIP]);
    assert_memory_equal(dump->traces.items[index].chunks.items->facts, "de", 2);
    assert_string_equal(dump_regions(dump, &count)->path, "/low");
    assert_memory_equal(dump_locks(dump, &count)->stack, "wxyz", 4);
    assert_string_equal(dump_warning(dump, 0), "mind this");
    char code[8] = "";
    assert_int_equal(dump_read_code(dump, 1, OLD_CODE, code, sizeof code), 4);
    assert_string_equal(code, "code");
    assert_int_equal(dump_read_code(dump, 2, OLD_CODE, code, sizeof code), 0);
    dump_close(dump);
}

TEST(a_struct_may_be_longer_or_shorter_than_ours)
{
    for (size_t size = offsetof(struct note_region, file_offset); size < 2 * sizeof(struct note_region);
         size += 8) {
        uint8_t body[4 * sizeof(struct note_region)];
        memset(body, 0xff, sizeof body);
        memcpy(body, &(struct note_region){size, REGION_READ, 0x1000, 0x2000, 7}, sizeof(struct note_region));
        memcpy(body + size, "/path", 6);
        struct writer notes = with_own(NOTE_REGION, body, size + 6);
        struct dump *dump = opened(&notes);
        assert_string_equal(dump_region_at(dump, 0x1000)->path, "/path");
        assert_int_equal(dump_region_at(dump, 0x1000)->file_offset,
                         size > offsetof(struct note_region, file_offset) ? 7 : 0);
        dump_close(dump);
    }
}

TEST(only_what_is_required_needs_a_newer_release)
{
    struct writer notes = with_own(UNKNOWN_TYPE, "?", 1);
    dump_close(opened(&notes));
    assert_note_refused(UNKNOWN_TYPE | NOTE_REQUIRED, "?", 1, "upgrade Reverse");
    struct note_summary summary = {sizeof summary, FORMAT_VERSION + 1};
    assert_note_refused(NOTE_SUMMARY, &summary, sizeof summary, "upgrade Reverse");
}

#define ASSERT_DAMAGED(type, name, ...)                                                                      \
    assert_note_refused(type, &(struct name){__VA_ARGS__}, sizeof(struct name), "offset 0x214 is damaged")

TEST(a_damaged_note_is_named_by_its_offset)
{
    ASSERT_DAMAGED(NOTE_THREAD, note_thread, 0);
    ASSERT_DAMAGED(NOTE_THREAD, note_thread, sizeof(struct note_thread) + 1);
    ASSERT_DAMAGED(NOTE_CHUNK, note_chunk, sizeof(struct note_chunk), .trace_size = UINT64_MAX,
                   .facts_size = 1);
    ASSERT_DAMAGED(NOTE_REGION, note_region, sizeof(struct note_region), .start = 2, .end = 1);
    ASSERT_DAMAGED(NOTE_CODE, note_bytes, sizeof(struct note_bytes), .address = -4, .length = 8);
    ASSERT_DAMAGED(NOTE_LOCK, note_lock, sizeof(struct note_lock), .kind = LOCK_MUTEX, .stack_size = 1);
}

TEST(damage_is_survived)
{
    struct writer both[] = {kernel_notes(), own_notes()};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        byte_array core = core_of(&both[i]);
        try_damaged(&core, 5000, try_as_dump);
        array_free(&core);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_tells_of_the_process),
        cmocka_unit_test(registers_belong_to_the_status_before_them),
        cmocka_unit_test(a_signal_that_was_sent_has_no_address),
        cmocka_unit_test(kernel_notes_that_make_no_sense_give_nothing),
        cmocka_unit_test(our_notes_read_as_they_were_written),
        cmocka_unit_test(a_struct_may_be_longer_or_shorter_than_ours),
        cmocka_unit_test(only_what_is_required_needs_a_newer_release),
        cmocka_unit_test(a_damaged_note_is_named_by_its_offset),
        cmocka_unit_test(a_directory_stands_for_its_chunks_unless_it_does_not_fit),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
