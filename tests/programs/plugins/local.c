/* A library with one thread-local variable, chosen by NAME and VALUE. */
#ifndef NAME
#define NAME local
#define VALUE 1
#endif

__thread int NAME;

__attribute__((constructor)) static void set(void)
{
    NAME = VALUE;
}
