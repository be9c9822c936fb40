/* Registers, in the order and under the names that GDB knows for x86-64 Linux. */
#include <sys/user.h>

#include "base/util.h"
#include "gdbplugin/server/session.h"

/* Those that have no history are known at position 0 alone. */
enum source {
    HISTORY,
    GENERAL_NOTE,
    VECTOR_NOTE,
    X87_TAGS,
};

/* `count` registers, numbered from `first`. Each lies `stride` places or bytes after the one before. */
static const struct group {
    const char *feature, *name, *type;
    uint8_t size, source;
    uint16_t place;
    uint8_t count, first, stride, stored_size;
} groups[] = {
#define USER(field) GENERAL_NOTE, offsetof(struct user_regs_struct, field)
    {"core", "rax", "int64", 8, HISTORY, RV_RAX},
    {NULL, "rbx", "int64", 8, HISTORY, RV_RBX},
    {NULL, "rcx", "int64", 8, HISTORY, RV_RCX},
    {NULL, "rdx", "int64", 8, HISTORY, RV_RDX},
    {NULL, "rsi", "int64", 8, HISTORY, RV_RSI},
    {NULL, "rdi", "int64", 8, HISTORY, RV_RDI},
    {NULL, "rbp", "data_ptr", 8, HISTORY, RV_RBP},
    {NULL, "rsp", "data_ptr", 8, HISTORY, RV_RSP},
    {NULL, "r%u", "int64", 8, HISTORY, RV_R8, 8, 8, 1},
    {NULL, "rip", "code_ptr", 8, HISTORY, RV_RIP},
    {NULL, "eflags", "i386_eflags", 4, HISTORY, RV_RFLAGS},
    {NULL, "cs", "int32", 4, USER(cs)},
    {NULL, "ss", "int32", 4, USER(ss)},
    {NULL, "ds", "int32", 4, USER(ds)},
    {NULL, "es", "int32", 4, USER(es)},
    {NULL, "fs", "int32", 4, USER(fs)},
    {NULL, "gs", "int32", 4, USER(gs)},
    {NULL, "st%u", "i387_ext", 10, VECTOR_NOTE, 32, 8, 0, 16},
    {NULL, "fctrl", "int", 4, VECTOR_NOTE, 0, .stored_size = 2},
    {NULL, "fstat", "int", 4, VECTOR_NOTE, 2, .stored_size = 2},
    {NULL, "ftag", "int", 4, X87_TAGS},
    {NULL, "fiseg", "int", 4, VECTOR_NOTE, 12},
    {NULL, "fioff", "int", 4, VECTOR_NOTE, 8},
    {NULL, "foseg", "int", 4, VECTOR_NOTE, 20},
    {NULL, "fooff", "int", 4, VECTOR_NOTE, 16},
    {NULL, "fop", "int", 4, VECTOR_NOTE, 6, .stored_size = 2},
    {"sse", "xmm%u", "vec128", 16, HISTORY, RV_ZMM0, 16, 0, 8},
    {NULL, "mxcsr", "int", 4, VECTOR_NOTE, 24},
    {"linux", "orig_rax", "int", 8, USER(orig_rax)},
    {"segments", "fs_base", "int", 8, HISTORY, RV_FS_BASE},
    {NULL, "gs_base", "int", 8, HISTORY, RV_GS_BASE},
    {"avx", "ymm%uh", "uint128", 16, HISTORY, RV_ZMM0 + 2, 16, 0, 8},
    {"avx512", "xmm%u", "vec128", 16, HISTORY, RV_ZMM0 + 16 * 8, 16, 16, 8},
    {NULL, "ymm%uh", "uint128", 16, HISTORY, RV_ZMM0 + 16 * 8 + 2, 16, 16, 8},
    {NULL, "k%u", "uint64", 8, HISTORY, RV_K0, 8, 0, 1},
    {NULL, "zmm%uh", "v2ui128", 32, HISTORY, RV_ZMM0 + 4, 32, 0, 8},
#undef USER
};

enum {
    /* Up to gs. GDB asks for the others one at a time, when it needs them. */
    REGISTERS_SENT_TOGETHER = 24,
    UNTRACKED_FLAGS = 0x250100,
};

static const char types[] =
    "<flags id='i386_eflags' size='4'><field name='CF' start='0' end='0'/><field name='' start='1' end='1'/>"
    "<field name='PF' start='2' end='2'/><field name='AF' start='4' end='4'/><field name='ZF' start='6' "
    "end='6'/>"
    "<field name='SF' start='7' end='7'/><field name='IF' start='9' end='9'/><field name='DF' start='10' "
    "end='10'/>"
    "<field name='OF' start='11' end='11'/></flags>"
    "<vector id='v4f' type='ieee_single' count='4'/><vector id='v2d' type='ieee_double' count='2'/>"
    "<vector id='v16i8' type='int8' count='16'/><vector id='v8i16' type='int16' count='8'/>"
    "<vector id='v4i32' type='int32' count='4'/><vector id='v2i64' type='int64' count='2'/>"
    "<vector id='v2ui128' type='uint128' count='2'/>"
    "<union id='vec128'><field name='v4_float' type='v4f'/><field name='v2_double' type='v2d'/>"
    "<field name='v16_int8' type='v16i8'/><field name='v8_int16' type='v8i16'/><field name='v4_int32' "
    "type='v4i32'/>"
    "<field name='v2_int64' type='v2i64'/><field name='uint128' type='uint128'/></union>";

static bool machine_lacks(const struct session *session, const char *feature)
{
    uint64_t enabled = session->process->xcr0;
    return (strcmp(feature, "avx") == 0 && !(enabled & 0x4)) ||
           (strcmp(feature, "avx512") == 0 && !(enabled & 0xe0));
}

void write_target_description(const struct session *session, FILE *stream)
{
    fputs("<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>", stream);
    for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++) {
        if (group->feature && machine_lacks(session, group->feature))
            break;
        if (group->feature)
            fprintf(stream, "%s<feature name='org.gnu.gdb.i386.%s'>%s", group == groups ? "" : "</feature>",
                    group->feature, types);
        for (unsigned i = 0; i < MAX(group->count, 1); i++) {
            fputs("<reg name='", stream);
            fprintf(stream, group->name, group->first + i);
            fprintf(stream, "' bitsize='%u' type='%s'%s/>", 8 * group->size, group->type,
                    group->source >= VECTOR_NOTE && group->size == 4 ? " group='float'" : "");
        }
    }
    fputs("</feature></target>", stream);
}

static bool read_from_history(struct session *session, rv_register first, size_t size, uint64_t *lanes)
{
    for (size_t lane = 0; 8 * lane < size; lane++) {
        rv_value value =
            disclose(session, session->tid, first + lane,
                     rv_read_register(session->history, session->position, session->tid, first + lane));
        if ((value.known | (first == RV_RFLAGS ? UNTRACKED_FLAGS : 0)) != UINT64_MAX)
            return false;
        lanes[lane] = value.bits;
    }
    return true;
}

static bool read_register(struct session *session, const struct group *group, unsigned index, uint64_t *lanes)
{
    unsigned place = group->place + index * group->stride;
    if (group->source == HISTORY)
        return read_from_history(session, place, group->size, lanes);
    const rv_thread *thread = thread_with(session, session->tid);
    const uint8_t *note = group->source == GENERAL_NOTE ? thread->user_regs : thread->xsave;
    if (session->position || !note)
        return false;
    if (group->source != X87_TAGS) {
        memcpy(lanes, note + place, group->stored_size ?: group->size);
        return true;
    }
    /* The note says only which registers are empty. */
    lanes[0] = 0xffff;
    return !note[4];
}

static bool reply_register(struct session *session, unsigned number)
{
    const struct group *group = groups;
    for (; group < groups + COUNT_OF(groups) && number >= MAX(group->count, 1U); group++)
        number -= MAX(group->count, 1);
    if (group == groups + COUNT_OF(groups))
        return false;
    uint64_t lanes[4] = {0};
    if (read_register(session, group, number, lanes))
        reply_hex(&session->link, lanes, group->size);
    else
        for (size_t i = 0; i < group->size; i++)
            reply_text(&session->link, "xx");
    return true;
}

void read_all_registers(struct session *session, char *arguments UNUSED)
{
    for (unsigned number = 0; number < REGISTERS_SENT_TOGETHER; number++)
        reply_register(session, number);
}

void read_one_register(struct session *session, char *arguments)
{
    if (!reply_register(session, strtoul(arguments, NULL, 16)))
        reply_text(&session->link, "E01");
}
