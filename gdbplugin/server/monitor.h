/* The server's own commands. People type them after `monitor`.
 *
 * The plugin has a pair of pipes for them, since a packet sent from Python makes GDB drop its frames, and the
 * unwinder must ask too. It writes a command on one line, and reads lines of JSON:
 *
 *     {"progress": TEXT}...    {"results": [...], "notes": [TEXT...], "errors": [TEXT...]}
 *
 * An empty line interrupts the work, and gets null. Numbers are in C notation. Text in an answer is escaped
 * for a terminal. */
#pragma once

#include "gdbplugin/server/session.h"

void run_command(struct session *session, char *text);

enum {
    /* The plugin takes our standard error for itself, and leaves GDB's on this descriptor. */
    PLUGIN_CONSOLE = 3
};

/* The folder holds the named pipes `queries` and `answers`. */
bool open_plugin_pipes(struct plugin_pipes *plugin, const char *folder);
void close_plugin_pipes(struct plugin_pipes *plugin);
/* False once the plugin is gone. */
bool answer_queries(struct session *session);

uint64_t next_number(char **arguments);
/* Moves past the word, if it is next. */
bool take_word(char **arguments, const char *word);
/* A general register's name. False after saying so if it is none. */
bool next_register(struct session *session, char **arguments, rv_register *reg);
/* Takes over the result. */
void give(struct session *session, json_t *result);

/* NULL gives null. */
json_t *json_escaped(const char *text);
/* Null unless it is wholly known. */
json_t *json_known(rv_value value);
/* {"bytes": [...], "trust": [...]} */
json_t *json_value(rv_value value, size_t size);
json_t *json_location(rv_location location, uint64_t pc);
/* A position, with the user's "own" line there, and the "inner" one if that is in the runtime. */
json_t *json_moment(struct session *session, rv_position position, int tid);

void forget_unwinding(struct session *session);

packet_handler describe_frame, list_frames, list_located_variables, list_assumptions, doubt_assumption;
packet_handler read_at_position, list_writes, list_register_writes, list_calls, tell_return, list_origin,
    explain_failure;
packet_handler solve_window, assume_comparisons, show_other_solution;
packet_handler expect_finish, give_hidden_result, list_inferred_reads, read_bits_at_position;
packet_handler list_paths, follow_path, catch_up_with_replay, mark_position, list_output, forget_call,
    catch_others;
/* Says nothing if the path was recorded. */
void tell_of_synthesis(struct session *session);
