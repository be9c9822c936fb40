/* GDB's side of the remote protocol. Input that starts with "$" is sent as it is. Otherwise each line is a
 * packet, or a monitor command if it starts with "!". */
#include <stdio.h>

#include "base/util.h"
#include "gdbplugin/server/server.h"
#include "tests/fuzz/harness.h"

static void write_packets(FILE *stream, const uint8_t *data, const uint8_t *end)
{
    fputs("$QStartNoAckMode#b0", stream);
    for (; data < end; data++) {
        bool is_command = *data == '!';
        fputs(is_command ? "$qRcmd," : "$", stream);
        for (data += is_command; data < end && *data != '\n'; data++)
            fprintf(stream, is_command ? "%02x" : "%c", *data);
        fputs("#00", stream);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!freopen("input", "w+", stdin) || !freopen("/dev/null", "w", stdout))
        abort();
    if (size && data[0] == '$')
        fwrite(data, 1, size, stdin);
    else
        write_packets(stdin, data, data + size);
    fflush(stdin);
    lseek(STDIN_FILENO, 0, SEEK_SET);
    rv_error error;
    if (!gdb_serve("dump", (rv_options){sizeof(rv_options), 100}, RV_INFERRED, NULL, &error))
        abort();
    return 0;
}
