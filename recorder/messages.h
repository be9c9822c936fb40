/* What the recorder tells the user.
 *
 * Whoever reads a pipe, socket or terminal waits until all its writers have closed it. So the monitor does
 * not keep the program's standard error open, but opens it again for each message. */
#pragma once

#include <stddef.h>

/* One line on standard error that starts with "reverse: ", escaped for the terminal. It goes to the system
 * log if that is gone. */
void recorder_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* `lender` gives the processes from which a socket can be borrowed, by index, and 0 after the last. */
void let_go_of_standard_error(int (*lender)(void *context, size_t index), void *context);
/* Where that was not possible, it is kept until this. */
void close_standard_error(void);

/* Makes the descriptor one that cannot be written. */
void replace_with_nothing(int descriptor);
