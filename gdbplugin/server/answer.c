/* What the server has to tell goes to GDB's console, or into the answer that the plugin waits for. */
#include <fcntl.h>
#include <stdarg.h>

#include "base/text.h"
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum {
    MESSAGE_SIZE = 2048,
    INTERRUPT = 3, /* it has done its work by making the pipe readable */
};

json_t *json_escaped(const char *text)
{
    AUTO_FREE char *escaped = NULL;
    size_t size;
    FILE *stream = text ? open_memstream(&escaped, &size) : NULL;
    if (!stream)
        return json_null();
    text_print(stream, text);
    return fclose(stream) == 0 ? json_string(escaped) : json_null();
}

json_t *json_known(rv_value value)
{
    return value.known == UINT64_MAX ? json_integer(value.bits) : json_null();
}

/* While GDB awaits a value it takes no output, but it passes on our standard error. */
static void print_line(struct session *session, const char *text)
{
    AUTO_FREE char *line = NULL;
    if (!text || asprintf(&line, "%s\n", text) < 0)
        return;
    if (session->may_print)
        link_print(&session->link, line, strlen(line));
    else
        dprintf(session->console, "%s", line);
}

static void tell(struct session *session, const char *list, const char *format, va_list arguments)
{
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    json_auto_t *text = json_escaped(message);
    if (session->answer)
        json_array_append(json_object_get(session->answer, list), text);
    else
        print_line(session, json_string_value(text));
}

void say(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell(session, "notes", format, arguments);
    va_end(arguments);
}

void fail(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell(session, "errors", format, arguments);
    va_end(arguments);
}

void give(struct session *session, json_t *result)
{
    if (session->answer) {
        json_array_append_new(json_object_get(session->answer, "results"), result);
        return;
    }
    AUTO_FREE char *text = json_dumps(result, JSON_ENCODE_ANY);
    print_line(session, text);
    json_decref(result);
}

static void send_answer(struct session *session, json_t *value)
{
    json_dumpf(value, session->plugin.answers, JSON_COMPACT | JSON_ENCODE_ANY);
    fputc('\n', session->plugin.answers);
    fflush(session->plugin.answers);
    json_decref(value);
}

void say_progress(struct session *session, const char *text)
{
    if (session->answer)
        send_answer(session, json_pack("{ss}", "progress", text));
    else
        print_line(session, text);
}

bool open_plugin_pipes(struct plugin_pipes *plugin, const char *folder)
{
    AUTO_CLOSE int place = open(folder, O_PATH | O_CLOEXEC);
    plugin->queries = openat(place, "queries", O_RDONLY | O_CLOEXEC);
    plugin->answers = fdopen(openat(place, "answers", O_WRONLY | O_CLOEXEC), "w");
    return plugin->queries >= 0 && plugin->answers;
}

void close_plugin_pipes(struct plugin_pipes *plugin)
{
    close_descriptor(&plugin->queries);
    if (plugin->answers)
        fclose(plugin->answers);
    array_free(&plugin->received);
}

bool answer_queries(struct session *session)
{
    struct plugin_pipes *plugin = &session->plugin;
    char bytes[4096];
    ssize_t got = read(plugin->queries, bytes, sizeof bytes);
    for (const char *byte = bytes; byte < bytes + got; byte++) {
        if (*byte == INTERRUPT)
            continue;
        if (!array_push(&plugin->received, *byte == '\n' ? '\0' : *byte))
            return false;
        if (*byte != '\n')
            continue;
        session->answer =
            plugin->received.count > 1 ? json_pack("{s[]s[]s[]}", "results", "notes", "errors") : NULL;
        if (session->answer) {
            begin_long_work(session);
            run_command(session, (char *)plugin->received.items);
            end_long_work(session);
        }
        send_answer(session, TAKE(session->answer) ?: json_null());
        plugin->received.count = 0;
    }
    return got > 0;
}

void run_monitor_command(struct session *session, char *arguments)
{
    session->may_print = true;
    run_command(session, text_of_hex(arguments));
    reply_text(&session->link, "OK");
}
