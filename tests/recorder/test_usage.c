#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "recorder/ptrace/usage.h"
#include "tests/unit.h"

static char root[] = "/tmp/reverse-usage-XXXXXX";

static void put(const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + sizeof root; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                      UNUSED struct FTW *place)
{
    return remove(path);
}

TEST(the_tightest_limit_counts)
{
    assert_true(mkdtemp(root));
    put("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:   1000 kB\n");
    put("proc/7/cgroup", "4:memory:/old\n0::/slice/unit\n");
    put("sys/fs/cgroup/slice/unit/memory.max", "max\n");
    assert_true(read_memory_room(root, 7) == 1024000);

    put("sys/fs/cgroup/slice/memory.max", "900000\n");
    put("sys/fs/cgroup/slice/memory.current", "800000\n");
    put("sys/fs/cgroup/slice/memory.stat", "anon 5\ninactive_file 30000\nactive_file 2000\n");
    assert_true(read_memory_room(root, 7) == 132000);

    put("sys/fs/cgroup/slice/unit/memory.high", "50000\n");
    put("sys/fs/cgroup/slice/unit/memory.current", "10000\n");
    assert_true(read_memory_room(root, 7) == 40000);

    /* A container sees its own group at the top. */
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n");
    assert_true(read_memory_room(root, 7) == 0);
    nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_limit_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
