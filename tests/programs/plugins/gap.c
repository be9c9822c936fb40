/* Loads two libraries, and unloads the first. */
#include <dlfcn.h>
#include <errno.h>

int main(int argc, char **argv)
{
    void *first = dlopen(argv[1], RTLD_NOW);
    dlopen(argv[argc - 1], RTLD_NOW);
    dlclose(first);
    errno = 33;
    __builtin_trap();
}
