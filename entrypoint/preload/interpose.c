/* Wraps the libc functions that change files, in every dynamically linked program of the agent's.
 *
 * Writes to the host's environments fail with EROFS, and a volume's mount point behaves like an
 * ordinary directory for rmdir and mkdir. See docs/dependencies.md.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "environments.h"

/* The definition of `function` that this library hides. */
#define NEXT(function)                                 \
    ({                                                 \
        static void *_Atomic next;                     \
        if (!next) next = dlsym(RTLD_NEXT, #function); \
        (__typeof__(&function))(void *)next;           \
    })

/* AddressSanitizer otherwise aborts when any library is loaded before its runtime. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

#define OPEN_BODY(dir_fd, call)                                                 \
    mode_t mode = 0;                                                            \
    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {                  \
        va_list arguments;                                                      \
        va_start(arguments, flags);                                             \
        mode = va_arg(arguments, mode_t);                                       \
        va_end(arguments);                                                      \
    }                                                                           \
    if (flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) && deny_write(dir_fd, path)) \
        return -1;                                                              \
    int fd = call;                                                              \
    if (fd >= 0 && flags & O_CREAT) tag_as_created(dir_fd, path, path);         \
    return fd

int open(const char *path, int flags, ...) { OPEN_BODY(AT_FDCWD, NEXT(open)(path, flags, mode)); }

int openat(int dir_fd, const char *path, int flags, ...) {
    OPEN_BODY(dir_fd, NEXT(openat)(dir_fd, path, flags, mode));
}

int creat(const char *path, mode_t mode) { return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode); }

FILE *fopen(const char *path, const char *mode) {
    bool creates = mode[0] != 'r';
    if ((creates || strchr(mode, '+')) && deny_write(AT_FDCWD, path)) return NULL;
    FILE *file = NEXT(fopen)(path, mode);
    if (file && creates) tag_as_created(AT_FDCWD, path, path);
    return file;
}

int truncate(const char *path, off_t length) {
    return deny_write(AT_FDCWD, path) ? -1 : NEXT(truncate)(path, length);
}

/* The image is built for 64-bit platforms only, where each pair is one function. */
_Static_assert(sizeof(long) == 8, "the aliases below need a 64-bit off_t");
int open64(const char *, int, ...) __attribute__((alias("open")));
int openat64(int, const char *, int, ...) __attribute__((alias("openat")));
int creat64(const char *, mode_t) __attribute__((alias("creat")));
FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));
int truncate64(const char *, off64_t) __attribute__((alias("truncate")));

int unlinkat(int dir_fd, const char *path, int flags) {
    if (deny_write(dir_fd, path)) return -1;
    int result = NEXT(unlinkat)(dir_fd, path, flags);
    if (result == 0 || (errno != EBUSY && errno != ENOTEMPTY)) return result;
    /* An error would stop `rm -rf node_modules && npm install`. */
    if (has_only_empty_volumes(dir_fd, path)) return 0;
    /* Recursive removers try rmdir first, and descend only after ENOTEMPTY. */
    if (flags & AT_REMOVEDIR) errno = ENOTEMPTY;
    return -1;
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }

int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

int remove(const char *path) {
    int result = unlink(path);
    return result && errno == EISDIR ? rmdir(path) : result;
}

int mkdirat(int dir_fd, const char *path, mode_t mode) {
    /* `mkdir -p` on an existing directory changes nothing, and expects EEXIST. */
    int saved_errno = errno;
    bool exists = !faccessat(dir_fd, path, F_OK, 0);
    errno = saved_errno;
    if (!exists && deny_write(dir_fd, path)) return -1;
    int result = NEXT(mkdirat)(dir_fd, path, mode);
    if (result == 0) tag_as_created(dir_fd, path, path);
    /* unlinkat reports such a directory as removed. */
    return result && errno == EEXIST && has_only_empty_volumes(dir_fd, path) ? 0 : result;
}

int mkdir(const char *path, mode_t mode) { return mkdirat(AT_FDCWD, path, mode); }

int renameat2(int old_dir_fd, const char *old_path, int new_dir_fd, const char *new_path,
              unsigned flags) {
    if (deny_write(old_dir_fd, old_path) || deny_write(new_dir_fd, new_path)) return -1;
    tag_as_created(old_dir_fd, old_path, new_path);
    return NEXT(renameat2)(old_dir_fd, old_path, new_dir_fd, new_path, flags);
}

int renameat(int old_dir_fd, const char *old_path, int new_dir_fd, const char *new_path) {
    return renameat2(old_dir_fd, old_path, new_dir_fd, new_path, 0);
}

int rename(const char *old_path, const char *new_path) {
    return renameat2(AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}

int symlinkat(const char *target, int dir_fd, const char *path) {
    return deny_write(dir_fd, path) ? -1 : NEXT(symlinkat)(target, dir_fd, path);
}

int symlink(const char *target, const char *path) { return symlinkat(target, AT_FDCWD, path); }

int linkat(int old_dir_fd, const char *old_path, int new_dir_fd, const char *new_path, int flags) {
    if (deny_write(new_dir_fd, new_path)) return -1;
    return NEXT(linkat)(old_dir_fd, old_path, new_dir_fd, new_path, flags);
}

int link(const char *old_path, const char *new_path) {
    return linkat(AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}
