/* Usage: main SEED STEPS TRUTH [LEFT_OUT...], where each of the last is a family or an action.
 *
 * The kernel copies the truth into the file, so the recorder sees no load of it. */
#include "random.h"

#include <fcntl.h>
#include <sys/uio.h>

enum {
    FIXED_AREAS = 5,
    AREAS = FIXED_AREAS + SLOTS,
    PIECES = AREAS + 3,
    MOST_ACTIONS = 256,
};

/* In the file, the bytes of the pieces follow. */
struct truth {
    char cause[24];
    long tid;
    struct iovec pieces[PIECES];
};

extern const struct action __start_actions[], __stop_actions[];

char *slots[SLOTS];
bool is_read_only[SLOTS];
char signal_stack[16 * PAGE];
int file;

static char zeroed[AREA] __attribute__((aligned(64)));
static char initialised[2 * PAGE] __attribute__((aligned(PAGE))) = {1, 2, 3, [500] = 4};
static __thread char local[AREA] __attribute__((aligned(64)));
static char *areas[AREAS];
static const struct action *chosen[MOST_ACTIONS];
static size_t chosen_count;
static uint64_t state;
static int truth_file;

uint64_t any(void)
{
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

/* Half are near the start of their area, so that accesses meet. */
void *aligned_place(size_t size, size_t alignment)
{
    size_t area = below(AREAS), room = AREA - size + 1;
    if (area >= FIXED_AREAS && is_read_only[area - FIXED_AREAS])
        area = below(FIXED_AREAS);
    return areas[area] + (below(below(2) && room > 64 ? 64 : room) & -alignment);
}

void *place(size_t size)
{
    return aligned_place(size, below(2) ? 8 : 1);
}

void *noise(void)
{
    static uint64_t words[8];
    for (int i = 0; i < 8; i++)
        words[i] = any();
    return words;
}

void idle(long rounds)
{
    for (volatile long i = 0; i < rounds; i++)
        ;
}

__attribute__((noipa)) void save_truth(const char *cause)
{
    struct truth truth = {.tid = gettid()};
    strncpy(truth.cause, cause, sizeof truth.cause - 1);
    for (int i = 0; i < AREAS; i++)
        truth.pieces[i] = (struct iovec){areas[i], AREA};
    truth.pieces[AREAS] = (struct iovec){(char *)&truth - PAGE, PAGE + AREA};
    truth.pieces[AREAS + 1] = (struct iovec){signal_stack + sizeof signal_stack - PAGE, PAGE};
    truth.pieces[AREAS + 2] = (struct iovec){__builtin_thread_pointer(), 0x900};
    struct iovec all[1 + PIECES] = {{&truth, sizeof truth}};
    memcpy(all + 1, truth.pieces, sizeof truth.pieces);
    long result = SYS_writev;
    asm volatile(".globl truth_is_saved\ntruth_is_saved: syscall"
                 : "+a"(result)
                 : "D"(truth_file), "S"(all), "d"(1 + PIECES)
                 : "rcx", "r11", "memory");
    if (result < 0)
        exit(3);
}

static bool is_family(const struct action *action, const char *family)
{
    return strcmp(action->family, family) == 0;
}

static void act(const struct action *action)
{
    action->run();
    save_truth(action->name);
}

void act_simply(void)
{
    const struct action *action;
    do
        action = chosen[below(chosen_count)];
    while (is_family(action, "thread") || is_family(action, "signal"));
    act(action);
}

/* Each run has a few of the actions, lest one that makes all memory unknown hide the faults of the others. */
static void choose_actions(char **left_out)
{
    size_t rarity = 3 + below(12);
    for (const struct action *action = __start_actions; action < __stop_actions; action++) {
        bool is_chosen = below(rarity) == 0;
        for (char **name = left_out; *name; name++)
            is_chosen &= !is_family(action, *name) && strcmp(action->name, *name) != 0;
        if (is_chosen || is_family(action, "basic"))
            chosen[chosen_count++] = action;
    }
}

int main(int argc, char **argv)
{
    char on_stack[AREA] __attribute__((aligned(64)));
    if (argc < 4)
        return 2;
    state = atol(argv[1]);
    truth_file = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    file = below(2) ? memfd_create("pages", 0) : open("pages", O_RDWR | O_CREAT | O_TRUNC, 0600);
    char *pages = mmap(NULL, 2 * SLOTS * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (truth_file < 0 || ftruncate(file, SLOTS * PAGE) || pages == MAP_FAILED)
        return 2;
    memcpy(areas, (char *[]){zeroed, initialised, local, on_stack, aligned_alloc(64, AREA)},
           FIXED_AREAS * sizeof *areas);
    for (int i = 0; i < SLOTS; i++)
        areas[FIXED_AREAS + i] = slots[i] = pages + 2 * i * PAGE;
    choose_actions(argv + 4);
    for (int i = 0; i < 100; i++)
        memcpy(place(64), noise(), 64);
    idle(below(2) * 1000000);
    for (long steps = atol(argv[2]); steps--;)
        act(chosen[below(chosen_count)]);
    if (below(4) == 0)
        munmap(pages, 2 * SLOTS * PAGE);
    __builtin_trap();
}
