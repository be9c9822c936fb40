/* Two libraries, chosen by NAME and RATE, whose code is the same but for one constant. */
#ifndef RATE
#define RATE 1
#define NUMBER int
#endif
#define JOIN(a, b) a##b
#define NAMED(name, suffix) JOIN(name, suffix)
#define TEXT_OF(name) #name
#define TEXT(name) TEXT_OF(name)

int total = RATE;

int NAMED(NAME, _work)(NUMBER NAMED(NAME, _input), int (*report)(const char *))
{
    const char *label = TEXT(NAME);
    total += NAMED(NAME, _input) * RATE; /* add */
    return report(label) + total;        /* report */
}
