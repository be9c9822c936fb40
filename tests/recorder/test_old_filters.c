#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"
#include "recorder/ptrace/old_filters.h"
#include "tests/unit.h"

enum {
    RANDOM_RULES = 24,
    CALLS = 7,
};

static struct sock_filter random_rule(uint64_t *seed, unsigned left)
{
    static const uint16_t operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_OR,
                                          BPF_AND, BPF_XOR, BPF_LSH, BPF_RSH};
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    static const uint16_t moves[] = {BPF_ST,
                                     BPF_STX,
                                     BPF_LD | BPF_MEM,
                                     BPF_LDX | BPF_MEM,
                                     BPF_LD | BPF_IMM,
                                     BPF_LDX | BPF_IMM,
                                     BPF_LD | BPF_LEN,
                                     BPF_ALU | BPF_NEG,
                                     BPF_MISC | BPF_TAX,
                                     BPF_MISC | BPF_TXA};
    uint32_t choice = random_next(seed), number = 1 + random_next(seed) % 15;
    uint16_t source = choice & 0x100 ? BPF_X : BPF_K,
             operation = operations[(choice >> 9) % COUNT_OF(operations)];
    switch (choice % 4) {
    case 0:
        return (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                            offsetof(struct seccomp_data, args) + number % 12 * 4);
    case 1:
        /* Dividing by zero would kill. */
        return (struct sock_filter)BPF_STMT(BPF_ALU | operation | (operation == BPF_DIV ? BPF_K : source),
                                            number);
    case 2:
        return (struct sock_filter)BPF_JUMP(BPF_JMP | tests[(choice >> 9) % COUNT_OF(tests)] | source, number,
                                            (choice >> 16) % left % 3, (choice >> 24) % left % 3);
    default:
        return (struct sock_filter)BPF_STMT(moves[(choice >> 9) % COUNT_OF(moves)], number % 2);
    }
}

/* A bit for each call that it lets through. */
static int ask_kernel(const struct sock_fprog *filter, uint64_t calls[CALLS][6])
{
    pid_t child = fork();
    if (!child) {
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter))
            _exit(255);
        int allowed = 0;
        for (int i = 0; i < CALLS; i++) {
            const uint64_t *each = calls[i];
            allowed |= (syscall(SYS_getppid, each[0], each[1], each[2], each[3], each[4], each[5]) >= 0) << i;
        }
        _exit(allowed);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(random_filters_decide_as_in_the_kernel)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round, calls[CALLS][6];
        struct sock_filter rules[RANDOM_RULES + 8] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_STMT(BPF_ST, 0),
            BPF_STMT(BPF_STX, 1),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
            BPF_STMT(BPF_JMP | BPF_JA, RANDOM_RULES + 1),
            [RANDOM_RULES + 5] = BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1 << round % 4, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
        for (unsigned i = 0; i < RANDOM_RULES; i++)
            rules[5 + i] = random_rule(&seed, RANDOM_RULES - i);
        struct sock_fprog filter = {COUNT_OF(rules), rules};
        int allowed = 0;
        for (int i = 0; i < CALLS; i++) {
            for (int j = 0; j < 6; j++)
                calls[i][j] = random_next(&seed) & 0xf0000000f;
            allowed |= old_filters_allow(&(old_filters){&filter, 1}, SYS_getppid, calls[i]) << i;
        }
        assert_int_equal(allowed, ask_kernel(&filter, calls));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_filters_decide_as_in_the_kernel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
