/* Copies the file whose path is in the variable FOLDER, with "/notes" after it, through a temporary file.
 * After long work it crashes if that says "boom", and standard input says "go". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int says(FILE *file, const char *word)
{
    int found = 0;
    for (char line[100]; fgets(line, sizeof line, file);)
        found |= strstr(line, word) != NULL;
    return found;
}

int main(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/notes", getenv("FOLDER") ?: "");
    FILE *notes = fopen(path, "r"), *copy = tmpfile();
    if (!notes || !copy)
        return 1;
    for (int byte; (byte = getc(notes)) != EOF;)
        putc(byte, copy);
    rewind(copy);
    if (!says(copy, "boom") || !says(stdin, "go"))
        return 0;
    for (volatile int i = 0; i < 100000; i++)
        continue;
    abort();
}
