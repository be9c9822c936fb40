/* Printing the result of a triage. */
#pragma once

#include "libreverse/reverse.h"

void buckets_print(rv_triage *triage);
void buckets_print_json(rv_triage *triage);
