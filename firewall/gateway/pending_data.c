/* Preloaded into HAProxy, so that it reads what a client sent just before a TCP reset.
 *
 * HAProxy abandons a TLS handshake as soon as SO_ERROR is set. The unread record is either an alert
 * that rejects the certificate or the Finished of a spare connection, and the log must say which.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* After the pending bytes, the next read or write on `fd` still fails. */
int getsockopt(int fd, int level, int option, void *value, socklen_t *length) {
    static __typeof__(&getsockopt) next;
    if (!next) next = dlsym(RTLD_NEXT, __func__);
    int result = next(fd, level, option, value, length);
    if (result || level != SOL_SOCKET || option != SO_ERROR) return result;
    int *error = value, pending_byte_count;
    if (*error && !ioctl(fd, FIONREAD, &pending_byte_count) && pending_byte_count) *error = 0;
    return 0;
}
