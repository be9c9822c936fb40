/* Loads each library in turn, calls the function named after it, and unloads all but the last.
 * Usage: host (LIBRARY FUNCTION)... [stale], where "stale" unloads the last too and calls it again. */
#include <dlfcn.h>

int reports, result;
int (*work)(int, int (*)(const char *));

static int report(const char *label)
{
    reports += label[0] != 0; /* count */
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW);
        work = dlsym(library, argv[i + 1]);
        result = work(i, report); /* call */
        if (i + 2 < argc)
            dlclose(library);
    }
    if (argc % 2 == 0)
        work(0, report);
    __builtin_trap();
}
