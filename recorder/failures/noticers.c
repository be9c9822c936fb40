#include "recorder/failures/noticers.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/util.h"
#include "recorder/monitor.h"
#include "symbols/symbols.h"

enum {
    JUDGED = 1, /* the number of the one that has no symbol */
    CALL_OPCODE = 0xe8,
    CALL_LENGTH = 5,
};

/* The argument is a TestPartResult::Type, whose other values are for passes and skips. */
static bool fails_google_test(const uint64_t registers[R_GENERAL_COUNT], int memory UNUSED)
{
    return (uint32_t)registers[R_RSI] == 1 || (uint32_t)registers[R_RSI] == 2;
}

/* The argument is an AssertionResult, whose type follows two strings: libc++'s or libstdc++'s. */
static bool fails_catch(const uint64_t registers[R_GENERAL_COUNT], int memory)
{
    enum {
        DISPOSITION = 48 / 4,
        SUPPRESS_FAIL = 8,
    };
    static const size_t type_words[] = {120 / 4, 136 / 4};
    static const uint32_t failures[] = {0x11, 0x12, 0x111, 0x112};
    uint32_t result[140 / 4] = {0};
    if (pread(memory, result, sizeof result, (off_t)registers[R_RSI]) < 0 ||
        result[DISPOSITION] & SUPPRESS_FAIL)
        return false;
    for (size_t i = 0; i < COUNT_OF(type_words); i++)
        for (size_t j = 0; j < COUNT_OF(failures); j++)
            if (result[type_words[i]] == failures[j])
                return true;
    return false;
}

/* Rust's symbols hold hashes, so these are patterns. */
static const struct noticer known[] = {
    {""},
    [JUDGED] = {"", NOTICE_JUDGED, "Rust's test harness"},
    {"__asan_on_error", NOTICE_FATAL, "AddressSanitizer"},
    {"__msan_warning*_noreturn", NOTICE_FATAL, "MemorySanitizer"},
    {"__ubsan_on_report", NOTICE_REPORT, "UndefinedBehaviorSanitizer"},
    {"__tsan_on_report", NOTICE_REPORT, "ThreadSanitizer"},
    {"_ZN6__tsan10ReportRaceE*", NOTICE_SUSPECT, "ThreadSanitizer", 66},
    {"_ZN3std9panicking*panic_with_hook17h*E", NOTICE_SUSPECT, "Rust's runtime", 101},
    {"_RNvNtCs*_3std9panicking*panic_with_hook", NOTICE_SUSPECT, "Rust's runtime", 101},
    {"_ZN4test11test_result11calc_result17h*E", NOTICE_JUDGING},
    {"_RNvNtCs*_4test11test_result11calc_result", NOTICE_JUDGING},
    {"runtime.fatalpanic", NOTICE_FATAL, "Go's runtime"},
    {"runtime.fatalthrow", NOTICE_FATAL, "Go's runtime"},
    {"testing.(\\*common).Fail", NOTICE_TEST, "Go's testing package"},
    {"_ZN7testing8UnitTest17AddTestPartResultE*", NOTICE_TEST, "GoogleTest", .applies = fails_google_test},
    {"_ZN5Catch10RunContext14assertionEndedE*", NOTICE_TEST, "Catch2", .applies = fails_catch},
    {"_ck_assert_failed", NOTICE_TEST, "Check"},
    {"_Py_FatalErrorF*", NOTICE_FATAL, "Python"},
    {"Py_FatalError", NOTICE_FATAL, "Python"},
    {"_Py_DumpTracebackThreads", NOTICE_SUSPECT, "Python's faulthandler", 1},
    {"exit", NOTICE_EXIT},
};

struct noticers {
    pthread_mutex_t lock;
    bool wants_tests;
    struct map of_file; /* into `lists`, from 1 */
    ARRAY(noticer_places) lists;
    size_t chosen_count;
    struct chosen_noticer {
        struct noticer noticer;
        bool was_found;
    } chosen[];
};

struct noticers *noticers_create(const struct record_options *options)
{
    size_t count = options->dump_at.count;
    struct noticers *noticers = calloc(1, sizeof *noticers + count * sizeof *noticers->chosen);
    if (!noticers)
        return NULL;
    *noticers = (struct noticers){PTHREAD_MUTEX_INITIALIZER, options->on_failure, .chosen_count = count};
    for (size_t i = 0; i < count; i++)
        noticers->chosen[i].noticer =
            (struct noticer){options->dump_at.items[i], NOTICE_CHOSEN, options->dump_at.items[i]};
    return noticers;
}

/* With or without its parameters, and whatever suffix the compiler gave its copy. */
static bool is_chosen(const char *symbol, const char *chosen)
{
    const char *last = strrchr(chosen, ':') ? strrchr(chosen, ':') + 1 : chosen;
    bool may_be_mangled = symbol[0] == '_' && (strchr(chosen, '(') || strstr(symbol, last));
    AUTO_FREE char *plain = may_be_mangled ? demangled(symbol) : NULL;
    size_t length = strlen(chosen);
    return strcmp(symbol, chosen) == 0 || (strncmp(plain ?: symbol, chosen, length) == 0 &&
                                           fnmatch("?(\\(*|.@(isra|constprop|lto_priv|llvm).*| \\[clone*)",
                                                   (plain ?: symbol) + length, FNM_EXTMATCH) == 0);
}

static bool matches(const char *pattern, const char *symbol)
{
    for (; *pattern && *pattern == *symbol; symbol++)
        pattern++;
    return *pattern == '*' || *pattern == '\\' ? fnmatch(pattern, symbol, 0) == 0 : !*pattern && !*symbol;
}

const struct noticer *noticer_numbered(const struct noticers *noticers, unsigned number)
{
    return number < COUNT_OF(known) ? &known[number] : &noticers->chosen[number - COUNT_OF(known)].noticer;
}

/* Or 0. */
static unsigned number_of(struct noticers *noticers, const char *symbol)
{
    unsigned found = 0;
    for (size_t i = 0; i < noticers->chosen_count; i++) {
        if (is_chosen(symbol, noticers->chosen[i].noticer.symbol)) {
            noticers->chosen[i].was_found = true;
            found = COUNT_OF(known) + i;
        }
    }
    for (size_t i = JUDGED + 1; !found && i < COUNT_OF(known); i++)
        if (matches(known[i].symbol, symbol) && (known[i].notice != NOTICE_TEST || noticers->wants_tests))
            found = i;
    return found && !strstr(symbol, ".cold") ? found : 0;
}

/* Bytes that only look like a call give a place that no instruction has. */
static bool add_returns_from(const struct elf_file *file, uint64_t function, noticer_places *places)
{
    GElf_Shdr header;
    struct cursor code = elf_file_section_bytes(file, ".text");
    if (!elf_file_section(file, ".text", &header))
        return true;
    for (size_t end = CALL_LENGTH; end <= code.left; end++) {
        int32_t distance;
        memcpy(&distance, code.at + end - sizeof distance, sizeof distance);
        if (code.at[end - CALL_LENGTH] == CALL_OPCODE && header.sh_addr + end + distance == function &&
            !array_push(places, (struct noticer_place){header.sh_addr + end, JUDGED}))
            return false;
    }
    return true;
}

static noticer_places search(struct noticers *noticers, const struct elf_file *file)
{
    noticer_places places = {0};
    GElf_Shdr header;
    Elf_Data *symbols = elf_getdata(
        elf_file_section(file, ".symtab", &header) ?: elf_file_section(file, ".dynsym", &header), NULL);
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        bool is_function = GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF;
        const char *name = is_function ? elf_strptr(file->elf, header.sh_link, symbol.st_name) : NULL;
        unsigned number = name ? number_of(noticers, name) : 0;
        if (number && (!array_push(&places, (struct noticer_place){symbol.st_value, number}) ||
                       (noticer_numbered(noticers, number)->notice == NOTICE_JUDGING &&
                        !add_returns_from(file, symbol.st_value, &places))))
            break;
    }
    return places;
}

noticer_places noticers_in(struct noticers *noticers, const char *path, const struct elf_file *file)
{
    struct stat status = {0};
    stat(path, &status);
    char identity[128];
    snprintf(identity, sizeof identity, "%lx %lx %lx %lx", status.st_dev, status.st_ino,
             status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    uint64_t key = hash_text(hash_text(0, identity), file->build_id);
    noticer_places places = {0};
    pthread_mutex_lock(&noticers->lock);
    uint32_t index = map_get(&noticers->of_file, key);
    if (index)
        places = noticers->lists.items[index - 1];
    else if (array_reserve(&noticers->lists, 1) &&
             map_put(&noticers->of_file, key, noticers->lists.count + 1))
        places = noticers->lists.items[noticers->lists.count++] = search(noticers, file);
    pthread_mutex_unlock(&noticers->lock);
    return places;
}

void noticers_warn(struct noticers *noticers)
{
    pthread_mutex_lock(&noticers->lock);
    for (size_t i = 0; i < noticers->chosen_count; i++) {
        if (!noticers->chosen[i].was_found)
            recorder_say(
                "--dump-at %s: no program or library that ran has such a function; it may be inlined or "
                "stripped",
                noticers->chosen[i].noticer.symbol);
        noticers->chosen[i].was_found = true;
    }
    pthread_mutex_unlock(&noticers->lock);
}
