/* For --on-failure: which of a command's processes are to blame if it fails.
 *
 * The dump of a process that fails goes to its parent, without a name. A parent that succeeds has survived
 * the failure, and drops the dump. One that fails hands it up in turn. Those that reach the top are
 * published, as the first process ends. */
#pragma once

#include "recorder/output.h"

enum evidence {
    EVIDENCE_STATUS, /* it exited with a status other than 0 */
    EVIDENCE_KILL,
    EVIDENCE_CRASH,   /* or a mark */
    EVIDENCE_CERTAIN, /* it is published whatever the parent does */
};

struct family *family_create(int first_pid);
void family_add_child(struct family *family, int parent_pid, int pid);
void family_note_exec(struct family *family, int pid);
/* The process is no longer followed, and how it ends is not known. */
void family_lose(struct family *family, int pid);

/* These take the id of a thread that has not exited, and a status as wait() gives it. */

/* Whether a process that is about to end so, with no crash or mark, has failed by itself. */
bool family_blames(struct family *family, int pid, int tid, int status);
/* Takes over a dump of the process. */
void family_keep(struct family *family, int pid, int tid, struct pending_dump *dump, enum evidence evidence);
void family_end(struct family *family, int pid, int tid, int status);
