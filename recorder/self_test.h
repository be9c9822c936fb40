/* Trying a back end on this machine: the command records itself taking a path that it knows beforehand. */
#pragma once

#include "recorder/recorder.h"

/* With this option, `reverse doctor` is the program that is recorded. */
#define SUBJECT_OPTION "be-subject"

_Noreturn void be_subject(void);

/* `self` is the path of this command. `report` says what was checked, or what was wrong. */
bool self_test(const struct backend *backend, char *self, struct error *report);
