/* Preloaded, this copies each synced file to NAME.synced, which is all that a power cut is sure to leave. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

int syncs, main_thread_syncs;

int fsync(int file) {
    char link[64], name[4096] = "";
    off_t offset = 0;
    sprintf(link, "/proc/self/fd/%d", file);
    readlink(link, name, 4000);
    int copy = creat(strcat(name, ".synced"), 0600);
    while (sendfile(copy, file, &offset, 1 << 20) > 0) {}
    syncs++;
    main_thread_syncs += syscall(SYS_gettid) == getpid();
    return close(copy);
}

int fdatasync(int file) { return fsync(file); }
