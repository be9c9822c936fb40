/* Memory. An unknown byte ends a read, since GDB would cache anything that we sent in its place.
 *
 * GDB shows single bytes as <unavailable> only if it is told of them beforehand, and a long list is slow. So
 * the list covers the memory that the user is likely to look at, as far as that is known with no long search,
 * and the pages where a read has failed. */
#include "base/map.h"
#include "base/util.h"
#include "gdbplugin/server/session.h"

enum {
    LINE = 64,
    LONGEST_INSTRUCTION = 15,
    STACK_REACH = 8 << 10,
    OBJECT_REACH = 256,
    DATA_REACH = 64 << 10,
    MAX_SURVEYED_LINES = 4096,
    MAX_LISTED_HOLES = 1000,
    MAX_MISSED_PAGES = 16,
};

static void note_missed_page(struct session *session, uint64_t address)
{
    array_for_each (page, &session->missed_pages)
        if (*page == address / PAGE_BYTES)
            return;
    if (session->missed_pages.count == MAX_MISSED_PAGES)
        memmove(session->missed_pages.items, session->missed_pages.items + 1,
                --session->missed_pages.count * sizeof(uint64_t));
    (void)array_push(&session->missed_pages, address / PAGE_BYTES);
}

/* The table of thread-local variables is inferred to be as in the core, unless it is seen to change. */
static rv_value read_word(struct session *session, uint64_t address)
{
    uint64_t listed;
    if (read_own_library_list(session, address, &listed))
        return (rv_value){listed, UINT64_MAX, UINT64_MAX};
    rv_value word = rv_read_value(session->history, position_of_memory(session, address), address, 8);
    rv_access write;
    if (word.known || session->trust == RV_EXACT || is_replayed(session) ||
        !locates_thread_locals(session, address) ||
        rv_find_access(session->history, session->position, 0, (rv_range){address, address + 8}, RV_WRITE,
                       &write))
        return word;
    word = rv_read_value(session->history, 0, address, 8);
    return (rv_value){word.bits, word.known};
}

void read_memory(struct session *session, char *arguments)
{
    uint64_t address = strtoull(arguments, &arguments, 16);
    uint64_t size = MIN(strtoull(arguments + !!*arguments, NULL, 16), PACKET_SIZE / 2), done = 0;
    if (is_mistaken_entry(session, address, size))
        size = 0;
    if (session->calling.has_copy) {
        uint8_t bytes[PACKET_SIZE / 2];
        reply_hex(&session->link, bytes, done = rv_read_copy_memory(session->history, address, size, bytes));
    }
    for (bool goes_on = !session->calling.has_copy; goes_on && done < size;) {
        uint64_t at = address + done;
        uint64_t wanted = at < PAGE_BYTES ? 0 : low_bits(8 * MIN(size - done, 8)) << at % 8 * 8;
        rv_value word;
        do
            word = read_word(session, at - at % 8);
        while (wait_for_value(session, wanted & ~word.exact));
        word = disclose(session, 0, at - at % 8, word);
        for (unsigned byte = at % 8;
             byte < 8 && done < size && (goes_on = (uint8_t)(word.known >> 8 * byte) == 0xff);
             byte++, done++) {
            reply_hex(&session->link, &(uint8_t){word.bits >> 8 * byte}, 1);
            note_byte_read(session, address + done, word, size);
        }
    }
    if (!done)
        reply_text(&session->link, "E01");
    if (done < size && session->position)
        note_missed_page(session, address + done);
}

struct survey {
    struct session *session;
    struct map seen;
    ARRAY(uint64_t) lines, vanished;
    ARRAY(rv_range) holes;
};

static bool may_change(const struct session *session, uint64_t address)
{
    const rv_region *region = rv_find_region(session->history, address);
    return !region || region->writable || !region->readable ||
           rv_find_module(session->history, session->position, address) !=
               rv_find_module(session->history, 0, address);
}

static void include(struct survey *survey, uint64_t start, uint64_t size)
{
    for (uint64_t line = start / LINE;
         line <= (start + size - 1) / LINE && survey->lines.count < MAX_SURVEYED_LINES; line++)
        if (may_change(survey->session, line * LINE) && !map_get(&survey->seen, line) &&
            map_put(&survey->seen, line, 1))
            (void)array_push(&survey->lines, line * LINE);
}

/* Also includes what the line points to. */
static void survey_line(struct survey *survey, uint64_t line)
{
    struct session *session = survey->session;
    const rv_region *region = rv_find_region(session->history, line);
    bool is_searched = false;
    array_for_each (missed, &session->missed_pages)
        is_searched |= *missed == line / PAGE_BYTES;
    for (uint64_t address = line; address < line + LINE; address += 8) {
        bool is_final = true;
        rv_value word = is_searched
                            ? rv_read_value(session->history, session->position, address, 8)
                            : rv_peek_value(session->history, session->position, address, 8, &is_final);
        if (word.known == UINT64_MAX &&
            (word.bits >> 40 == 0x7f || rv_find_region(survey->session->history, word.bits)))
            include(survey, word.bits, OBJECT_REACH);
        if (!region || !region->readable) {
            if (word.known == UINT64_MAX)
                (void)array_push(&survey->vanished, address);
            continue;
        }
        for (uint64_t at = address; is_final && word.known != UINT64_MAX && at < address + 8; at++) {
            if ((uint8_t)(word.known >> 8 * (at - address)) == 0xff)
                continue;
            if (survey->holes.count && array_last(&survey->holes).end == at)
                array_last(&survey->holes).end++;
            else
                (void)array_push(&survey->holes, (rv_range){at, at + 1});
        }
    }
}

static void include_likely_places(struct survey *survey)
{
    struct session *session = survey->session;
    rv_value rsp = rv_read_register(session->history, session->position, session->tid, RV_RSP);
    if (rsp.known == UINT64_MAX)
        include(survey, rsp.bits - 128, STACK_REACH);
    for (rv_register reg = RV_RAX; reg <= RV_R15; reg++) {
        rv_value value = rv_read_register(session->history, session->position, session->tid, reg);
        if (value.known == UINT64_MAX)
            include(survey, value.bits, OBJECT_REACH);
    }
    array_for_each (page, &session->missed_pages)
        include(survey, *page * PAGE_BYTES, PAGE_BYTES);
    const rv_module *module;
    for (size_t i = 0; (module = rv_get_any_module(session->history, i)); i++)
        if ((module->is_program || (module->is_transient && file_of_library(session, module))) &&
            module->dynamic && module->dynamic < module->end)
            include(survey, module->dynamic, MIN(module->end - module->dynamic, DATA_REACH));
}

/* GDB keeps a length in an int. */
static void write_range(FILE *stream, uint64_t start, uint64_t end)
{
    for (uint64_t length; start < end; start += length)
        fprintf(stream, "<memory start='0x%lx' length='0x%lx'/>", start, length = MIN(end - start, 1 << 30));
}

void write_known_memory(struct session *session, FILE *stream)
{
    struct survey survey = {session};
    if (session->position)
        include_likely_places(&survey);
    for (size_t i = 0; i < survey.lines.count && survey.holes.count < MAX_LISTED_HOLES; i++)
        survey_line(&survey, survey.lines.items[i]);
    array_sort(&survey.holes, compare_leading_numbers);
    fputs("<traceframe-info>", stream);
    const rv_region *region;
    for (size_t i = 0, next = 0; (region = rv_get_region(session->history, i)); i++) {
        uint64_t start = region->start;
        for (; next < survey.holes.count && survey.holes.items[next].start < region->end; next++) {
            write_range(stream, start, survey.holes.items[next].start);
            start = survey.holes.items[next].end;
        }
        write_range(stream, start, region->readable ? region->end : start);
    }
    /* Memory that has been unmapped since may be known, and a null pointer should give its usual error. */
    write_range(stream, 0, PAGE_BYTES);
    uint64_t pc = pc_at(session->history, session->tid, session->position);
    write_range(stream, pc, pc + LONGEST_INSTRUCTION);
    array_for_each (line, &survey.vanished)
        write_range(stream, *line, *line + 8);
    fputs("</traceframe-info>", stream);
    map_free(&survey.seen);
    array_free(&survey.lines);
    array_free(&survey.vanished);
    array_free(&survey.holes);
}
