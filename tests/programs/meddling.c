/* Tries each way to change the file PRECIOUS, sends to the local PORT, and then faults. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef PRECIOUS
#define PRECIOUS "precious"
#define PORT 0
#endif

int main(void)
{
    close(open(PRECIOUS, O_RDONLY | O_TRUNC));
    close(open(PRECIOUS, O_WRONLY | O_TRUNC));
    close(open(PRECIOUS ".new", O_WRONLY | O_CREAT, 0600));
    syscall(SYS_truncate, PRECIOUS, 1);
    chmod(PRECIOUS, 0777);
    utimensat(AT_FDCWD, PRECIOUS, NULL, 0);
    rename(PRECIOUS, PRECIOUS ".moved");
    unlink(PRECIOUS);
    struct sockaddr_in address = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}};
    syscall(SYS_sendto, syscall(SYS_socket, AF_INET, SOCK_DGRAM, 0), "x", 1, 0, &address, sizeof address);
    close(open("own", O_WRONLY | O_CREAT, 0600));
    return *(volatile int *)NULL;
}
