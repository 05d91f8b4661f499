/* Preloaded into HAProxy, to correct two limits of its `generate-certificates` option.
 *
 * That option serves the names that no wildcard certificate can cover, such as a.b.example.com
 * under the wildcard entry for example.com. The image has no OpenSSL headers to include.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#define OPENSSL_NPN_NEGOTIATED 1
#define SSL_TLSEXT_ERR_OK 0
#define SSL_TLSEXT_ERR_NOACK 3
#define MAX_COMMON_NAME_LENGTH 64

typedef unsigned char byte;
typedef int alpn_callback(void *, const byte **, byte *, const byte *, unsigned, void *);
void SSL_CTX_set_alpn_select_cb(void *, alpn_callback *, void *);
int SSL_select_next_proto(const byte **, byte *, const byte *, unsigned, const byte *, unsigned);

/* Equal to `alpn` on the bind lines in haproxy.cfg.j2. */
static const byte PROTOCOLS[] = "\2h2\10http/1.1";

static int select_protocol(void *ssl, const byte **selected, byte *selected_length,
                           const byte *offered, unsigned offered_length, void *argument) {
    int result = SSL_select_next_proto(selected, selected_length, PROTOCOLS, sizeof PROTOCOLS - 1,
                                       offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* The context of a generated certificate has no ALPN callback, and gRPC clients require h2. */
void *SSL_set_SSL_CTX(void *ssl, void *context) {
    static __typeof__(&SSL_set_SSL_CTX) next;
    if (!next) next = dlsym(RTLD_NEXT, __func__);
    if (context) SSL_CTX_set_alpn_select_cb(context, select_protocol, NULL);
    return next(ssl, context);
}

/* A longer common name would fail the generation. Clients match subjectAltName, which is whole. */
int X509_NAME_add_entry_by_txt(void *name, const char *field, int type, const char *value,
                               int length, int position, int set) {
    static __typeof__(&X509_NAME_add_entry_by_txt) next;
    if (!next) next = dlsym(RTLD_NEXT, __func__);
    if (length < 0 && !strcmp(field, "CN")) length = strnlen(value, MAX_COMMON_NAME_LENGTH);
    return next(name, field, type, value, length, position, set);
}
