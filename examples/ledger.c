/* A crash whose cause lies a billion instructions back. ledger.gdb finds it. */
#include <stdio.h>

struct account {
    const char *owner;
    double balance;
};

static struct account accounts[] = {{"Ada", 100}, {"Grace", 250}, {"Alan", 75}};
struct account *open_accounts[] = {&accounts[0], &accounts[1], &accounts[2]};
int open_count = 3;

__attribute__((noinline)) static void close_account(int number)
{
    printf("closing the account of %s\n", open_accounts[number]->owner);
    open_accounts[number] = NULL;
    open_count--;
}

__attribute__((noinline)) static void add_interest(volatile double *balance)
{
    for (int payment = 0; payment < 500000; payment++)
        *balance *= 1 + 1e-10;
}

int main(int argc, char **argv __attribute__((unused)))
{
    for (int day = 1; day <= 365; day++) {
        if (day == 3)
            close_account(argc);
        add_interest(&accounts[day % 3].balance);
    }
    for (int i = 0; i < open_count; i++)
        printf("%s has %.2f\n", open_accounts[i]->owner, open_accounts[i]->balance);
    return 0;
}
