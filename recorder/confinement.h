/* For running a program on made-up input. It can read what its user can, but change only one folder, and it
 * has no network. */
#pragma once

#include "base/error.h"

bool confinement_probe(struct error *error);
/* For good, and with its children. The folder need not exist. */
bool confine_self(const char *writable_folder, struct error *error);
