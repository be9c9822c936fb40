/* A named thread with thread-local variables, which has ended by the crash. */
#include <cerrno>
#include <fcntl.h>
#include <pthread.h>
#include <string>
#include <unistd.h>

__thread int mine = 1;
int *volatile nowhere;

struct person {
    std::string name;
    int age;
};

void mark()
{
}

void *work(void *)
{
    pthread_setname_np(pthread_self(), "worker<7>\x1b");
    mine = 20;
    open("/no/such", O_RDONLY);
    mark();
    mine++;
    return nullptr;
}

int main()
{
    pthread_t thread;
    mine = 10;
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
    close(99);
    person someone{"short", 3};
    mine++; /* short */
    someone.name = "somewhat longer";
    return *nowhere;
}
